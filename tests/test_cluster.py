"""Processes and a real Dask cluster on loopback give the numbers of one process."""

import json
import os

import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster
from problems import blobs, probabilities
from scipy.spatial.distance import cdist

import otshift
from otshift.cli.main import main
from otshift.runtime import workers
from otshift.transport.lp import cluster as passes

SETS = [blobs(k, 600, 40) for k in range(5)]


@pytest.fixture(scope="module")
def client():
    local = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 60}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        Client(cluster) as own,
    ):
        yield own


@pytest.fixture
def on_cluster(client):
    def run(call):
        before = tasks_done(client)
        with joblib.parallel_config(backend="dask"):
            result = call()
        assert tasks_done(client) != before
        assert not client.list_datasets()
        assert not any(client.run(lambda: len(workers._received)).values())
        return result

    client.wait_for_workers(2)
    return run


def tasks_done(client):
    return client.run(lambda dask_worker: dask_worker.state.executed_count)


@pytest.mark.parametrize(
    "call",
    [
        lambda **jobs: np.asarray(otshift.pairwise(SETS, **jobs)),
        lambda **jobs: otshift.rank_sources(SETS[0], SETS[1:], top=1, **jobs).distances,
        lambda **jobs: (
            otshift.permutation_test(*SETS[:2], n_permutations=6, **jobs).null_distribution
        ),
    ],
    ids=["matrix", "ranking", "test"],
)
def test_many_problems(call, on_cluster):
    expected = call()
    np.testing.assert_allclose(on_cluster(call), expected, rtol=1e-12)
    np.testing.assert_allclose(call(n_jobs=2), expected, rtol=1e-12)


@pytest.mark.parametrize(
    "call",
    [
        lambda: otshift.otdd(blobs(0, 1500, 40), blobs(1, 900, 40)),
        lambda: otshift.label_shift(probabilities(0, 900, 4), probabilities(1, 1000, 4)),
    ],
    ids=["distance", "label shift"],
)
def test_the_passes_of_one_problem(call, on_cluster, monkeypatch):
    monkeypatch.setattr(passes, "LEAST_WORK", 2e7)
    monkeypatch.setattr("otshift.transport.lp.tiling.KEPT_ENTRIES", 0)
    assert on_cluster(call) == pytest.approx(call(), rel=1e-12)


def test_each_dataset_goes_to_a_worker_once(on_cluster, client, monkeypatch):
    handlers, fetched = client.cluster.scheduler.handlers, []
    get = handlers["publish_get"]
    monkeypatch.setitem(handlers, "publish_get", lambda **what: fetched.append(1) or get(**what))
    on_cluster(lambda: otshift.pairwise(SETS * 2))
    assert 10 <= len(fetched) <= 20


def test_errors_come_back(client):
    with joblib.parallel_config(backend="dask"), pytest.raises(otshift.ConvergenceError):
        otshift.pairwise(SETS, max_iter=0)
    assert not client.list_datasets()


def test_the_command_line(on_cluster, client, tmp_path, capsys):
    files = [str(tmp_path / f"{k}.npz") for k in range(3)]
    for file, (x, y) in zip(files, SETS, strict=False):
        np.savez(file, x=x, y=y)
    before = tasks_done(client)
    assert main(["matrix", *files, "--json", "--scheduler", client.scheduler.address]) == 0
    assert tasks_done(client) != before
    np.testing.assert_allclose(
        json.loads(capsys.readouterr().out)["matrix"], otshift.pairwise(SETS[:3])
    )


@pytest.mark.parametrize("many", [True, False], ids=["matrix", "passes"])
def test_the_loss_of_a_worker(many, client, tmp_path, monkeypatch):
    caller, mark = os.getpid(), str(tmp_path / "died")

    def metric(u, v):
        if os.getpid() != caller and not os.path.exists(mark):
            os.makedirs(mark, exist_ok=True)
            os._exit(1)
        return cdist(u, v)

    def call():
        options = {"metric": metric, "label_weight": 0}
        return otshift.pairwise(SETS[:4], **options) if many else otshift.otdd(*SETS[:2], **options)

    monkeypatch.setattr(passes, "LEAST_WORK", 0)
    client.wait_for_workers(2)
    with joblib.parallel_config(backend="dask"):
        result = call()
    assert os.path.exists(mark)
    np.testing.assert_allclose(result, call(), rtol=1e-12)
