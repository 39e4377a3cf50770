import pytest
import torch
from hypothesis import HealthCheck, settings

_COMMON = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=150, derandomize=True, **_COMMON)
settings.register_profile("long", max_examples=3000, **_COMMON)  # --hypothesis-profile=long
settings.load_profile("quick")


@pytest.fixture(params=["cpu"])
def device(request):
    return request.param


@pytest.fixture(autouse=True)
def _same_start():
    torch.manual_seed(0)
    torch.set_num_threads(2)
