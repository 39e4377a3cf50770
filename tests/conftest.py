import os
from random import Random

# Threads that spin while they wait starve the other test processes. OpenMP reads this on import.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # for matmul in deterministic mode

import pytest
import torch


def pytest_addoption(parser):
    parser.addoption("--cuda-on-host", action="store_true", help="see tools/sanitize")
    parser.addoption("--draws", type=int, default=60, help="random calls in each property test")


def pytest_generate_tests(metafunc):
    """Tests that take `device` run on each one present, and on CUDA in both of its modes."""
    if "device" in metafunc.fixturenames:
        on_host = metafunc.config.getoption("--cuda-on-host")
        names = ["cuda", "cuda_deterministic"] * (on_host or torch.cuda.is_available())
        metafunc.parametrize("device", names if on_host else ["cpu", *names], indirect=True)


@pytest.fixture
def device(request):
    torch.use_deterministic_algorithms(request.param == "cuda_deterministic")
    yield "cpu" if request.config.getoption("--cuda-on-host") else request.param.split("_")[0]
    torch.use_deterministic_algorithms(False)


@pytest.fixture
def uses_atomics(request, device):
    return request.node.callspec.params["device"] == "cuda"


@pytest.fixture
def tensor(device):
    return lambda data, dtype=torch.float64: torch.tensor(data, dtype=dtype, device=device)


@pytest.fixture
def draws(request):
    """Sources of randomness that follow from the test's name alone, so every run is the same."""
    return [Random(f"{request.node.name} {k}") for k in range(request.config.getoption("--draws"))]


@pytest.fixture(autouse=True)
def _same_start():
    torch.manual_seed(0)
    torch.set_num_threads(2)
