"""CPU instructions that Numba does not expose, written as LLVM intrinsics."""
