"""The back ends carry out the stages of training: `cuda/` launches the kernels, and `cpu/` holds
their Numba twins. `protocol.py` says what each stage does, for both.
"""
