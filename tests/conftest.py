import pytest
from hypothesis import HealthCheck, settings

from otshift.transport import engine
from otshift.transport.lp import multiscale, tiling

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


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
