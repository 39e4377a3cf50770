import os

# Threads that spin while they wait starve the other test processes. OpenMP reads this on import.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

import pytest
import torch
from hypothesis import HealthCheck, Phase, settings

_COMMON = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
_COMMON["phases"] = [Phase.generate]  # examples are seeds, which do not shrink
settings.register_profile("quick", max_examples=80, derandomize=True, **_COMMON)
settings.register_profile("long", max_examples=3000, **_COMMON)  # --hypothesis-profile=long
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--cuda-on-host", action="store_true", help="see tests/cuda_on_host/run")


def pytest_generate_tests(metafunc):
    """Tests that take `device` run on each that there is; CUDA has other kernels for determinism."""
    if "device" in metafunc.fixturenames:
        on_host = metafunc.config.getoption("--cuda-on-host")
        names = ["cuda", "cuda_deterministic"] * (on_host or torch.cuda.is_available())
        metafunc.parametrize("device", names if on_host else ["cpu", *names], indirect=True)


@pytest.fixture
def device(request):
    torch.use_deterministic_algorithms(request.param == "cuda_deterministic")
    yield "cpu" if request.config.getoption("--cuda-on-host") else request.param.split("_")[0]
    torch.use_deterministic_algorithms(False)


@pytest.fixture(autouse=True)
def _same_start():
    torch.manual_seed(0)
    torch.set_num_threads(2)
