import os

import pytest
import torch
from hypothesis import HealthCheck, settings

from otshift.distance import request as distance
from otshift.shift import solve as shift
from otshift.transport import engine
from otshift.transport.lp import multiscale, tiling
from otshift.transport.tensor import entropic, matrices, tiles

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs CUDA")


@pytest.fixture(params=["cpu", "as on a GPU", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request, monkeypatch):
    """The `device` option. The second runs a GPU's code, but for its kernels, on CPU tensors."""
    if request.param != "as on a GPU":
        return request.param
    for module in (distance, shift):
        monkeypatch.setattr(module, "chosen_device", lambda *_: "cpu:0")
    return "cpu"


@pytest.fixture(params=["float64", "float32", "streamed"])
def each_matrix(request, monkeypatch):
    """Give tiny entropic problems each kind of matrix that larger ones get."""
    if request.param != "float64":
        monkeypatch.setattr(entropic, "SMALL", 0)
    if request.param == "streamed":
        monkeypatch.setattr(matrices, "KEPT_BYTES", 0)
        monkeypatch.setitem(tiles.TILE_ENTRIES, "cpu", 200)


@pytest.fixture
def large_path(monkeypatch):
    """Send even tiny problems through every level of the large-problem solver."""
    monkeypatch.setattr(engine, "DENSE_POINTS", 0)
    monkeypatch.setattr(multiscale, "COARSEST", 8)
    monkeypatch.setattr(tiling, "KEPT_ENTRIES", 400)


@pytest.fixture(params=["dense", "large"])
def both_paths(request):
    if request.param == "large":
        request.getfixturevalue("large_path")
