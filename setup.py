"""Builds the kernels: a CPU library for each SIMD level and, where it is wanted, one for CUDA.

The CUDA library is built if a GPU is visible or TORCH_CUDA_ARCH_LIST is set, and nvcc suits torch.
PADDLE_OPS_CUDA=1 insists on it, and PADDLE_OPS_CUDA=0 leaves it out.
PADDLE_OPS_SIMD lists the levels to build, where not all are wanted.
"""

import os
import platform
import re
import shutil
import subprocess
import sys
from glob import glob
from pathlib import Path

import torch
from setuptools import Extension, setup
from torch.utils import cpp_extension

if sys.platform == "win32":
    raise SystemExit("paddle_ops does not build on Windows. Use WSL: run `wsl --install`.")

CSRC = Path(__file__).resolve().parent / "csrc"
HEADERS = sorted(glob("csrc/*/*.h"))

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
    "-DTORCH_TARGET_VERSION=0x020b000000000000",  # the stable ABI of torch 2.11
]
CPU_FLAGS = [
    "-g0",
    "-fvisibility=hidden",
    "-fno-strict-aliasing",  # data moves as integers of its width
    "-ffp-contract=off",  # a fused multiply-add would change the bits between SIMD levels
    "-fno-trapping-math",  # lets selects vectorise; changes no value
]
if "clang" in subprocess.getoutput(f"{cpp_extension.get_cxx_compiler()} --version"):
    CPU_FLAGS += [
        "-Wno-bitwise-instead-of-logical",  # & and | are there to avoid branches
        "-Wno-pass-failed",  # loops serve all types, and some types have no vectors
    ]
else:
    CPU_FLAGS.append("-fno-tree-loop-distribute-patterns")  # a memcpy would spill accumulators


def cpu_library(level: str) -> Extension:
    return cpp_extension.CppExtension(
        f"paddle_ops._cpu_{level}",
        sources=sorted(glob("csrc/*/*.cpp")),
        depends=HEADERS,
        include_dirs=[str(CSRC), str(CSRC / "cpu")],
        extra_compile_args=FLAGS + CPU_FLAGS + SIMD_LEVELS[level],
        py_limited_api=True,
    )


def cpu_libraries() -> list[Extension]:
    levels = os.environ.get("PADDLE_OPS_SIMD", "").split() or list(SIMD_LEVELS)
    if not set(levels) <= set(SIMD_LEVELS):
        raise SystemExit(f"PADDLE_OPS_SIMD may name only: {' '.join(SIMD_LEVELS)}")
    return [cpu_library(level) for level in levels]


def cuda_home() -> str:
    """The toolkit that suits this torch. Raises LookupError if there is none."""
    if torch.version.cuda is None:
        raise LookupError(f"torch {torch.__version__} is not a CUDA build")
    nvcc = shutil.which(f"{cpp_extension.CUDA_HOME}/bin/nvcc") or shutil.which("nvcc")
    if nvcc is None:
        raise LookupError("there is no nvcc")
    # nvcc may be a wrapper script, but it knows where it really lives.
    plan = subprocess.run([nvcc, "--dryrun", "-E", "x.cu"], capture_output=True, text=True).stderr
    major, home = re.search(r"CUDACC_VER_MAJOR__=(\d+)", plan), re.search(r" TOP=(.+)", plan)
    if not (major and home and major[1] == torch.version.cuda.split(".")[0]):
        raise LookupError(f"{nvcc} is not of torch's CUDA {torch.version.cuda}")
    return os.path.realpath(home[1])


def cuda_libraries() -> list[Extension]:
    wanted = os.environ.get("PADDLE_OPS_CUDA", "")
    is_asked_for = wanted == "1" or os.environ.get("TORCH_CUDA_ARCH_LIST")
    if wanted == "0" or not (is_asked_for or torch.cuda.is_available()):
        return []
    try:
        cpp_extension.CUDA_HOME = cuda_home()
    except LookupError as reason:
        if wanted == "1":
            raise SystemExit(f"PADDLE_OPS_CUDA=1, but {reason}") from None
        print(f"Building without the CUDA library: {reason}")
        return []
    os.environ.setdefault("TORCH_CUDA_ARCH_LIST", "7.5;8.0;9.0+PTX")
    library = cpp_extension.CUDAExtension(
        "paddle_ops._cuda",
        sources=sorted(glob("csrc/cuda/**/*.cu", recursive=True)),
        depends=HEADERS + sorted(glob("csrc/*/*.cpp")),
        include_dirs=[str(CSRC), str(CSRC / "cuda")],
        extra_compile_args={
            "cxx": [],
            "nvcc": [*FLAGS, "-DUSE_CUDA", "-Xcompiler=-fvisibility=hidden"],
        },
        py_limited_api=True,
    )
    return [library]


class Build(cpp_extension.BuildExtension):
    def build_extension(self, ext: Extension) -> None:
        # The libraries share sources but not flags, so each needs a folder for its objects.
        shared = self.build_temp
        self.build_temp = f"{shared}/{ext.name}"
        super().build_extension(ext)
        self.build_temp = shared


setup(
    ext_modules=[*cpu_libraries(), *cuda_libraries()],
    cmdclass={"build_ext": Build},
    options={"bdist_wheel": {"py_limited_api": "cp310"}},
)
