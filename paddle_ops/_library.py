"""Finds and loads the compiled kernels."""

from importlib import metadata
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
    return next((path for folder in folders for path in folder.glob(f"{name}.*so")), None)


def load() -> None:
    library = find(f"_cpu_{SIMD_LEVEL}")
    if library is None:
        raise ImportError(
            "paddle_ops' compiled library is missing. In its source folder, run: pip install ."
        )
    torch.ops.load_library(str(library))
