// The part of CUDA C that the kernels use, for g++. blocks.cpp runs the threads.
#define _GLIBCXX_INCLUDE_NEXT_C_HEADERS  // C's math.h, which is far quicker to compile than C++'s
#include <math.h>

struct Index { unsigned x; };
extern "C" Index threadIdx, blockIdx;
extern "C" void barrier(int line);
extern "C" void* checked(void* address, unsigned long alignment);

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(threads, blocks)
#define __shared__ static
#define __syncthreads() barrier(__LINE__)
// Every access to a tensor passes through this, which is where a GPU would fault.
#define __builtin_assume_aligned(address, alignment) checked(address, alignment)

inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }
inline float half_to_float(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
inline unsigned short float_to_half(float x) {
  return __builtin_bit_cast(unsigned short, _Float16(x));
}
inline int __dp4a(int a, int b, int sum) {
  unsigned total = sum;
  for (int shift = 0; shift < 32; shift += 8)
    total += (signed char)(a >> shift) * (signed char)(b >> shift);
  return total;
}
