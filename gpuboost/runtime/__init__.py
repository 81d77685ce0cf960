"""Supports all compiled code: Numba's options, threads, exact arithmetic and CUDA launches."""
