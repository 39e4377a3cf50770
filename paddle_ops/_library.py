"""Finds and loads the compiled kernels."""

from importlib import metadata
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import torch

# torch has already asked the processor, and obeys ATEN_CPU_CAPABILITY.
SIMD_LEVEL = {"AVX512": "avx512", "AVX2": "avx2"}.get(
    torch.backends.cpu.get_cpu_capability(), "default"
)


def find(name: str) -> Path | None:
    """The library beside this file, or else that of the installed package.

    The second matters in a source folder, which Python imports in place of the installed package.
    """
    folders = [Path(__file__).parent]
    for installed in metadata.distributions(name="paddle_ops"):
        folders.append(Path(str(installed.locate_file("paddle_ops"))))
    paths = (folder / (name + suffix) for folder in folders for suffix in EXTENSION_SUFFIXES)
    return next(filter(Path.is_file, paths), None)


def load_cuda() -> str | None:
    """Loads the CUDA library, or says why not. CPU tensors do not need it."""
    if torch.version.cuda is None:
        return "this torch is not a CUDA build"
    library = find("_cuda")
    if library is None:
        return "paddle_ops was built without its CUDA library"
    try:
        torch.ops.load_library(str(library))
    except OSError as error:  # built for another major version of CUDA
        return f"its CUDA library does not load ({error.__cause__ or error})"
    return None


def why_no_kernels(device: torch.device) -> str:
    if device.type == "cuda" and CUDA_PROBLEM:
        return (
            f"no CUDA kernels: {CUDA_PROBLEM}. With the nvcc of CUDA {torch.version.cuda} on PATH, "
            "run in paddle_ops' source folder: pip install setuptools ninja && "
            "PADDLE_OPS_CUDA=1 pip install --no-build-isolation ."
        )
    return f"there are kernels for dense CPU and CUDA tensors only; move these from {device}"


_cpu_library = find(f"_cpu_{SIMD_LEVEL}")
if _cpu_library is None:
    raise ImportError(
        f"paddle_ops' library for {SIMD_LEVEL} is missing. In its source folder, run: pip install ."
    )
torch.ops.load_library(str(_cpu_library))
CUDA_PROBLEM = load_cuda()
