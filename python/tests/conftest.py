import os

import pytest
import torch


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs a GPU")
    if os.environ.get("ONSTREAM_DEVICE") == "cuda" and not torch.cuda.is_available():
        raise pytest.UsageError("ONSTREAM_DEVICE is cuda, but PyTorch sees no GPU")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    torch.manual_seed(0)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param
