"""From Python to running machine code: targets, LLVM IR, the compiler and the thread pool."""
