"""Prints what a bug report needs."""

import platform

import torch

import paddle_ops
from paddle_ops._library import CUDA_PROBLEM, SIMD_LEVEL

print(f"paddle_ops {paddle_ops.__version__}")
print(f"torch {torch.__version__}, Python {platform.python_version()}, {platform.platform()}")
print(f"SIMD level: {SIMD_LEVEL}, {torch.get_num_threads()} threads")
print(f"CUDA: {CUDA_PROBLEM or f'kernels loaded, {torch.cuda.device_count()} devices'}")
