# Training on a GPU:    docker build -t gpuboost .  (add --build-arg CUDA=12 for a driver under 580)
# Prediction on a CPU:  docker build -t gpuboost-cpu --target cpu .
ARG CUDA=13

FROM python:3.13-slim AS cpu
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY gpuboost gpuboost
COPY kernels kernels
RUN python3 -m venv /opt/venv && /opt/venv/bin/pip install --no-cache-dir .
# -I compiles the installed package, not the copy in /source. Any user may add to the compiled
# code, as another kind of CPU must.
ENV PATH=/opt/venv/bin:$PATH NUMBA_CACHE_DIR=/var/cache/numba
RUN python -I -c "import gpuboost; gpuboost.precompile()" && chmod -R a+rwX /var/cache/numba \
    && install -d -o 10001 /data
USER 10001
WORKDIR /data
ENTRYPOINT ["gpuboost"]

FROM nvidia/cuda:12.9.1-base-ubuntu24.04 AS cuda12
# The base asks for a driver of CUDA 12.9, and lends an older one libraries that a GeForce card
# refuses. The kernels are compiled to machine code, which every driver of CUDA 12 runs.
ENV NVIDIA_REQUIRE_CUDA="cuda>=12.0"
RUN rm -rf /usr/local/cuda/compat

FROM nvidia/cuda:13.0.2-base-ubuntu24.04 AS cuda13

# hadolint ignore=DL3006
FROM cuda${CUDA} AS gpu
ARG CUDA
# hadolint ignore=DL3008
RUN apt-get update && apt-get install -y --no-install-recommends python3-venv \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY gpuboost gpuboost
COPY kernels kernels
RUN python3 -m venv /opt/venv && /opt/venv/bin/pip install --no-cache-dir ".[cuda${CUDA},onnx,plot]"
ENV PATH=/opt/venv/bin:$PATH NUMBA_CACHE_DIR=/var/cache/numba CUPY_CACHE_DIR=/tmp/cupy MPLCONFIGDIR=/tmp/plots
RUN python -I -c "import gpuboost; gpuboost.precompile()" && chmod -R a+rwX /var/cache/numba \
    && install -d -o 10001 /data && install -d -m 1777 /tmp/cupy
USER 10001
WORKDIR /data
ENTRYPOINT ["gpuboost"]
