"""CUDA C++ sources, one stage a file. Installed as `gpuboost.kernels`."""
