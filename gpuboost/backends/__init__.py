"""The stages of training, once as CUDA launches and once as their Numba twins."""
