"""Every function on many shapes and through each way in, warm and cold, beside a peer's script."""

import os
import shutil
import subprocess
import sys
import time
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import survey_peers as peers
import torch
from survey_cases import LARGE, SMALL, domains, priors, probabilities
from torch.utils.data import DataLoader, TensorDataset

import otshift

CASES = SMALL | LARGE


def best(call, seconds=0.5):
    """Return the least time of as many calls as fit in `seconds`, and the result."""
    times = []
    while not times or sum(times) < seconds or (len(times) < 2 and times[0] < 5):
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return min(times), result


@pytest.fixture
def race(report):
    def run(ours, theirs, seconds=0.5):
        (own, value), (other, expected) = best(ours, seconds), best(theirs, seconds)
        report(f"{own:.3g} s, peer {other:.3g} s ({other / own:.2f}x)")
        if isinstance(value, float):
            assert value == pytest.approx(expected, rel=2e-3, abs=1e-5)

    return run


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", CASES)
def test_shape(race, name):
    function, data, options = CASES[name]()
    race(*(partial(getattr(side, function), *data, **options) for side in (otshift, peers)))


def table(x, y):
    return pd.DataFrame(x).add_prefix("x").assign(kind=y)


def from_table(frame):
    return frame.drop(columns="kind").to_numpy(), frame["kind"].to_numpy()


def saved(suffix):
    def write(x, y, stem):
        path = stem.with_suffix(suffix)
        if suffix == ".npz":
            np.savez(path, x=x, y=y)
        else:
            getattr(table(x, y), f"to_{suffix[1:]}")(path, index=False)
        return path

    return write


WAYS = {  # How to make the input, how a script gets arrays from it, and otshift's options.
    "tensors": (
        lambda x, y, _: (torch.tensor(x), torch.tensor(y)),
        lambda d: map(np.asarray, d),
        {},
    ),
    "frames": (lambda x, y, _: table(x, y), from_table, {"label": "kind"}),
    "loaders": (
        lambda x, y, _: DataLoader(TensorDataset(torch.tensor(x), torch.tensor(y)), 128),
        lambda loader: (torch.cat(parts).numpy() for parts in zip(*loader, strict=True)),
        {},
    ),
    "npz": (saved(".npz"), lambda path: np.load(path).values(), {}),
    "csv": (saved(".csv"), lambda path: from_table(pd.read_csv(path)), {"label": "kind"}),
    "parquet": (saved(".parquet"), lambda p: from_table(pd.read_parquet(p)), {"label": "kind"}),
}


@pytest.mark.parametrize("rows", [200, 3000])
@pytest.mark.parametrize("way", WAYS)
def test_way_in(race, tmp_path, way, rows):
    make, read, options = WAYS[way]
    sides = zip(domains(rows, rows, 40, 6), "ab", strict=True)
    data = [make(*side, tmp_path / name) for side, name in sides]
    race(
        lambda: otshift.otdd(*data, **options), lambda: peers.otdd(*(tuple(read(d)) for d in data))
    )


PEER = """
import pandas as pd, survey_peers
frames = [pd.read_csv(name) for name in ("a.csv", "b.csv")]
survey_peers.otdd(*((f.drop(columns="kind").to_numpy(), f["kind"].to_numpy()) for f in frames))
"""
OURS = {
    "python": ["-c", "import otshift; otshift.otdd('a.csv', 'b.csv', label='kind')"],
    "command": ["-m", "otshift", "compare", "a.csv", "b.csv", "--label", "kind"],
}


@pytest.mark.parametrize("rows", [200, 3000])
@pytest.mark.parametrize(
    ("way", "cache"), [("python", "kept"), ("command", "kept"), ("python", "empty")]
)
def test_new_process(race, tmp_path, way, cache, rows):
    """Whole processes. Kernels are kept outside the package, as when its folder is read-only."""
    for side, name in zip(domains(rows, rows, 40, 6), "ab", strict=True):
        saved(".csv")(*side, tmp_path / name)
    folder = tmp_path / "cache"
    settings = os.environ | {"PYTHONPATH": str(Path(__file__).parent), "NUMBA_CACHE_DIR": folder}

    def run(*arguments):
        if cache == "empty":
            shutil.rmtree(folder, ignore_errors=True)
        subprocess.check_output([sys.executable, *arguments], cwd=tmp_path, env=settings)

    if cache == "kept":
        run(*OURS[way])
    race(partial(run, *OURS[way]), partial(run, "-c", PEER))


@pytest.mark.parametrize("rows", [200, 3000])
@pytest.mark.parametrize("command", ["priors", "rank", "matrix"])
def test_other_commands(report, tmp_path, command, rows):
    sides = enumerate([*domains(rows, rows, 40, 6), *domains(rows, rows, 40, 6, seed=1)])
    files = [saved(".csv")(*side, tmp_path / str(k)) for k, side in sides]
    words = [sys.executable, "-m", "otshift", command, *files[: 2 if command == "priors" else 4]]
    seconds, output = best(partial(subprocess.check_output, [*words, "--label", "kind"]))
    report(f"{seconds:.3g} s")
    assert output


@pytest.mark.parametrize("rows", [100, 4000])
def test_bounds(report, rows):
    """Each is a few label shifts, so it stands beside the peer's script for one."""
    u, v = probabilities(rows, rows, 10)
    calls = {
        "peer": partial(peers.label_shift, u, v),
        "target_risk_bound": partial(otshift.target_risk_bound, u.argmax(1), v.argmax(1), u, v),
        "least_target_loss": partial(otshift.least_target_loss, u, v),
        "anticausal_bound": partial(otshift.anticausal_bound, u, v.argmax(1)),
    }
    report(", ".join(f"{name} {best(call)[0]:.3g} s" for name, call in calls.items()))
    assert 0 < calls["least_target_loss"]() <= calls["peer"]() * (1 + 1e-9)


GROWTH = {  # A function, and its arguments for a size, with the usual size.
    "otdd, rows": (otshift.otdd, lambda n: domains(n, n, 32, 10), 10_000),
    "otdd, one side": (otshift.otdd, lambda n: domains(100, n, 32, 5), 100_000),
    "otdd, columns": (otshift.otdd, lambda n: domains(2000, 2000, n, 10), 1000),
    "otdd, classes": (otshift.otdd, lambda n: domains(6000, 6000, 32, n), 100),
    "label_shift, rows": (otshift.label_shift, lambda n: probabilities(n, n, 10), 5000),
    "estimate_priors, rows": (otshift.estimate_priors, lambda n: priors(n, n, 20, 5), 10_000),
}


@pytest.mark.parametrize("name", GROWTH)
def test_ten_times_the_size(report, name):
    function, make, size = GROWTH[name]
    figures = []
    for data in map(make, (size, 10 * size)):
        seconds, _ = best(partial(function, *data), 0)
        tracemalloc.start()
        function(*data)
        figures.append(np.array([seconds, tracemalloc.get_traced_memory()[1] / 1e6]))
        tracemalloc.stop()
    report("{:.3g} s and {:.0f} MB, then {:.3g} s and {:.0f} MB".format(*np.concatenate(figures)))
    assert figures[1][1] < 25 * figures[0][1]  # A row may also keep twice the arcs.
