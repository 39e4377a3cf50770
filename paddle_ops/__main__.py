"""Prints what a bug report needs, and the libraries that a C++ program loads."""

import platform

import torch

import paddle_ops
from paddle_ops._library import CUDA_PROBLEM, SIMD_LEVEL, find

print(f"paddle_ops {paddle_ops.__version__}")
print(f"torch {torch.__version__}, Python {platform.python_version()}, {platform.platform()}")
print(f"SIMD level: {SIMD_LEVEL}, {torch.get_num_threads()} threads")
print(f"CUDA: {CUDA_PROBLEM or f'kernels loaded, {torch.cuda.device_count()} devices'}")
print(f"CPU library: {find(f'_cpu_{SIMD_LEVEL}')}")
print(f"CPU library for any processor: {find('_cpu_default')}")
print(f"CUDA library: {find('_cuda') or 'not built'}")
