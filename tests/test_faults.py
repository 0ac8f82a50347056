"""The same numbers from threads and from child processes, and Ctrl-C in a classifier."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
import torch
from problems import blobs, probabilities
from sklearn.dummy import DummyClassifier
from sklearn.svm import LinearSVC

import otshift
from otshift.runtime.randomness import own_randomness

# A spawned child makes these again, and their last digits depend on its BLAS threads.
A, B = ((x.round(3), y) for x, y in (blobs(0, 600, 40), blobs(1, 500, 40)))

pytestmark = pytest.mark.filterwarnings("ignore:.*fork", "ignore:Liblinear failed")
forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


def noisy(x):
    time.sleep(0.001)  # Let another thread in.
    return x + np.random.normal(size=x.shape)  # noqa: NPY002


def with_noise():
    return otshift.otdd(A, B, "means", embed=noisy)


def with_liblinear():
    return otshift.label_shift(A, B, labeler=LinearSVC(dual=True, max_iter=100))


def with_openmp():
    return (
        otshift.otdd(A, B, reg=5.0),
        otshift.otdd(A, B[0], pseudo_labels=True),
        otshift.label_shift(probabilities(0, 400, 5), probabilities(1, 400, 5), solver="sinkhorn"),
    )


def in_child(method, call):
    context, threads = multiprocessing.get_context(method), torch.get_num_threads()
    # A Dask cluster leaves OMP_NUM_THREADS=1 behind for children, which changes torch's rounding.
    with context.Pool(1, torch.set_num_threads, [threads]) as pool:
        return pool.apply_async(call).get(timeout=300)


@pytest.mark.parametrize("call", [with_noise, with_liblinear, with_openmp])
def test_threads_give_the_same_numbers(call):
    value, state = call(), np.random.get_state()[1]  # noqa: NPY002
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda _: call(), range(6))) == [value] * 6
    assert (np.random.get_state()[1] == state).all()  # noqa: NPY002


@pytest.mark.parametrize("method", [pytest.param("fork", marks=forks), "spawn"])
def test_a_child_process_gives_the_same_numbers(method):
    values = with_openmp()
    assert in_child(method, with_openmp) == values
    assert with_openmp() == values


@forks
def test_a_fork_while_another_thread_has_the_generators():
    value, taken, done = with_noise(), threading.Event(), threading.Event()

    def hold():
        with own_randomness(5):
            taken.set()
            done.wait()

    with ThreadPoolExecutor(1) as pool:
        pool.submit(hold)
        taken.wait()
        try:
            assert in_child("fork", with_noise) == value
        finally:
            done.set()


def test_ctrl_c_stops_the_fits_that_are_under_way():
    both, finished = threading.Barrier(2, lambda: signal.raise_signal(signal.SIGINT)), []

    class Slow(DummyClassifier):
        def fit(self, x, y):
            time.sleep(0.2)  # Let the caller finish starting its threads.
            both.wait(60)
            for _ in range(3000):
                with suppress(Exception):  # As a grid search does.
                    time.sleep(0.01)
            finished.append(True)

    large, before = blobs(0, 6000, 40), threading.active_count()
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            otshift.label_shift(large, large, labeler=Slow(), n_jobs=2)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert not finished
    assert threading.active_count() == before


def test_the_process_that_compiles_gets_the_same_number_as_those_after_it(tmp_path):
    script = (
        "import numpy as np, otshift; x = np.random.default_rng(0).normal(size=(2, 300, 100)); "
        "y = np.arange(300) % 10; "
        "print(otshift.solve_otdd((x[0], y), (x[1], y)).class_costs.values.tolist())"
    )
    settings = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    runs = [subprocess.check_output([sys.executable, "-c", script], env=settings) for _ in "ab"]
    assert runs[0] == runs[1]
