// One fiber for each CUDA thread, one block at a time. A barrier yields to the scheduler.
#undef _FORTIFY_SOURCE  // it refuses jumps between stacks
#include <setjmp.h>
#include <ucontext.h>

#include "cuda_on_cpu.h"

enum { THREADS = 256, RETURNED = 0, MISALIGNED = -1, OUT_OF_BOUNDS = -2 };
using Address = unsigned long;
struct Span { Address low, high; };
struct Fiber { jmp_buf place; int line; char stack[1 << 16]; };

Index threadIdx, blockIdx;
static Fiber fibers[THREADS];
static jmp_buf scheduler;
static void (*kernel)(const void*);
static const void* argument;
static const Span* spans;  // the memory that the kernel may touch; an empty one ends the list
static int fault;

// Unlike swapcontext, these jumps make no system call.
void barrier(int line) {
  fibers[threadIdx.x].line = line;
  if (!_setjmp(fibers[threadIdx.x].place)) _longjmp(scheduler, 1);
}

void* checked(void* pointer, unsigned long alignment) {
  alignas(16) static char spare[64];
  const Address address = Address(pointer);
  const Span* span = spans;
  while (span->high && (address < span->low || address + alignment > span->high)) ++span;
  if (address % alignment == 0 && span->high) return pointer;
  fault = span->high ? MISALIGNED : OUT_OF_BOUNDS;
  return spare;
}

static void serve() {
  for (;;) {
    barrier(RETURNED);
    kernel(argument);
  }
}

static void start(unsigned thread) {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {fibers[thread].stack, 0, sizeof fibers[thread].stack};
  makecontext(&context, serve, 0);
  threadIdx.x = thread;
  if (!_setjmp(scheduler)) setcontext(&context);
}

static void resume(unsigned thread) {
  threadIdx.x = thread;
  if (!_setjmp(scheduler)) _longjmp(fibers[thread].place, 1);
}

// Returns 0, a fault, or the line of a barrier that only part of a block reached.
extern "C" int launch(void (*entry)(const void*), const void* given, const Span* allowed,
                      unsigned blocks, bool reverse) {
  static bool are_idle = false;
  for (unsigned thread = 0; thread < THREADS && !are_idle; ++thread) start(thread);
  kernel = entry, argument = given, spans = allowed, fault = 0, are_idle = false;
  for (unsigned block = 0; block < blocks; ++block) {
    blockIdx.x = reverse ? blocks - 1 - block : block;
    do {
      for (unsigned i = 0; i < THREADS; ++i) resume(reverse ? THREADS - 1 - i : i);
      for (const Fiber& fiber : fibers)
        if (fiber.line != fibers[0].line) return fiber.line ? fiber.line : fibers[0].line;
    } while (fibers[0].line != RETURNED);
  }
  are_idle = true;
  return fault;
}
