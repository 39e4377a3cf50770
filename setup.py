"""Builds the kernels: one library for each SIMD level, from the same sources."""

import platform
from glob import glob
from pathlib import Path

from setuptools import Extension, setup
from torch.utils.cpp_extension import BuildExtension, CppExtension

CSRC = Path(__file__).resolve().parent / "csrc"

# Named as torch names them, since torch.backends.cpu.get_cpu_capability() picks one at import.
SIMD_LEVELS: dict[str, list[str]] = {"default": []}
if platform.machine() == "x86_64":
    SIMD_LEVELS["avx2"] = ["-mavx2"]
    SIMD_LEVELS["avx512"] = [
        *(f"-mavx512{part}" for part in ("f", "bw", "dq", "vl")),
        "-mprefer-vector-width=512",
    ]

FLAGS = [
    "-std=c++20",
    "-O3",
    "-g0",
    "-fvisibility=hidden",
    "-fno-strict-aliasing",  # data moves as integers of its width
    "-ffp-contract=off",  # a fused multiply-add would change the bits between SIMD levels
    "-fno-trapping-math",  # lets selects vectorise; changes no value
    "-DTORCH_TARGET_VERSION=0x020b000000000000",  # the stable ABI of torch 2.11
]


def cpu_library(level: str) -> Extension:
    return CppExtension(
        f"paddle_ops._cpu_{level}",
        sources=sorted(glob("csrc/ops/*.cpp") + glob("csrc/cpu/*.cpp")),
        depends=sorted(glob("csrc/*/*.h")),
        include_dirs=[str(CSRC), str(CSRC / "cpu")],
        extra_compile_args=FLAGS + SIMD_LEVELS[level],
        py_limited_api=True,
    )


class Build(BuildExtension):
    def build_extension(self, ext: Extension) -> None:
        # The libraries share sources but not flags, so each needs a folder for its objects.
        shared = self.build_temp
        self.build_temp = f"{shared}/{ext.name}"
        super().build_extension(ext)
        self.build_temp = shared


setup(
    ext_modules=[cpu_library(level) for level in SIMD_LEVELS],
    cmdclass={"build_ext": Build},
    options={"bdist_wheel": {"py_limited_api": "cp310"}},
)
