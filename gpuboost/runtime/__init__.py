"""What all compiled code stands on: Numba, threads, exact arithmetic and CUDA launches."""
