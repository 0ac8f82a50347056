"""What is too large is refused before the work, with the way out."""

import sys

import numpy as np
import pandas as pd
import pytest
from problems import blobs, probabilities
from scipy.sparse import eye_array
from sklearn.linear_model import LogisticRegression

import otshift
from otshift.data import dataset, limits
from otshift.data.limits import Size
from otshift.data.sources import stored
from otshift.runtime.memory import spare_bytes

SMALL = blobs(0, 30, 2)
IDS = np.zeros((24_000, 2)), np.arange(24_000) // 2
DISTANCES = [
    otshift.otdd,
    lambda a, b: otshift.otdd(a, b, "exact"),
    lambda a, b: otshift.pairwise([a, b]),
    lambda a, b: otshift.rank_sources(a, [b]),
    otshift.permutation_test,
]
LEARNERS = [
    otshift.estimate_priors,
    lambda a, b: otshift.label_shift(a, b, labeler=LogisticRegression()),
]


@pytest.fixture(autouse=True)
def _one_gigabyte(monkeypatch):
    monkeypatch.setattr(limits, "spare_bytes", lambda: 1e9)


def ones(rows, columns):
    return np.broadcast_to(np.float32(1), (rows, columns)), np.broadcast_to(0, rows)


@pytest.mark.parametrize("call", DISTANCES + LEARNERS)
def test_too_many_classes(call):
    with pytest.raises((ValueError, MemoryError), match=r"12,000.*[Mm]erge some classes"):
        call(IDS, IDS)


@pytest.mark.parametrize("call", DISTANCES + LEARNERS)
def test_too_many_columns(call):
    with pytest.raises(ValueError, match=r"20,000,000 columns are past the limit.*embed="):
        call(*[ones(2, 2 * 10**7)] * 2)


@pytest.mark.parametrize("call", DISTANCES + LEARNERS)
@pytest.mark.parametrize("x", [ones(10**5, 10**5)[0], eye_array(10**5)], ids=["dense", "sparse"])
def test_too_little_memory(call, x):
    with pytest.raises(MemoryError, match=r"only 1.0 GB is left.*embed="):
        call(*[(x, np.arange(10**5) % 2)] * 2)


def test_a_mapped_file_is_refused_unread(tmp_path, monkeypatch):
    np.save(path := tmp_path / "x.npy", SMALL[0])
    monkeypatch.setattr(stored, "MAPPED_BYTES", 0)
    monkeypatch.setattr(limits, "MOST_ROW_PAIRS", 100)
    otshift.otdd(path, path, label_weight=0, max_samples=10)
    monkeypatch.delattr(dataset, "check_features")
    with pytest.raises(ValueError, match=r"30 by 30 rows is past the limit.*max_samples="):
        otshift.otdd(path, path, label_weight=0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: otshift.Dataset(*ones(10**10, 1)), "rows are past the limit"),
        (lambda: otshift.label_shift(range(10**10), [0]), "rows are past the limit"),
        (lambda: otshift.label_shift(ones(10**9, 1), [0]), "sample of the rows"),
        (lambda: otshift.Dataset(*ones(10**4, 10**6)), "memory-mapped"),
        (lambda: otshift.Dataset(pd.DataFrame({"id": range(10**5)}), one_hot="id"), "drop="),
        (lambda: otshift.otdd(IDS, SMALL, reg=1), "12,000 by 12,000 classes"),
        (lambda: otshift.otdd(IDS[0], IDS[0], pseudo_labels=11_000), "11,000 by 11,000 classes"),
        (lambda: otshift.label_shift(IDS, probabilities(0, 5, 2)), "hard labels on both sides"),
        (lambda: otshift.solve_label_shift(IDS, IDS).class_flow, "12,000 by 12,000 classes"),
        (lambda: otshift.pairwise([SMALL] * 5001), "rank them"),
    ],
)
def test_other_limits(call, message):
    with pytest.raises((ValueError, MemoryError), match=message):
        call()


def test_covariances_that_do_not_fit(monkeypatch):
    monkeypatch.setattr(limits, "SURE_TO_FIT", 0)
    monkeypatch.setattr(limits, "spare_bytes", lambda: 3e5)
    wide = blobs(0, 200, 300, classes=1)
    otshift.otdd(wide, wide, "diagonal", max_samples=5)
    with pytest.raises(MemoryError, match="method='diagonal'"):
        otshift.otdd(wide, wide, max_samples=5)


def test_what_users_bring_is_inside_the_limits():
    large = Size("a", 3_600_000, 768, 1000)
    limits.check_distance([large, large], 10_000, debiased=True, copied=True)
    limits.check_rows(large.rows)
    assert otshift.label_shift(IDS, IDS) == 0


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
def test_spare_memory_follows_ulimit(monkeypatch):
    assert 0 < spare_bytes() < np.inf
    monkeypatch.setattr("resource.getrlimit", lambda _: (2**20, 2**20))
    assert spare_bytes() == 0
