"""Imports, threads, Ctrl-C and the progress bar."""

import _thread
import io
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from problems import blobs
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_info, threadpool_limits

import otshift
from otshift.runtime import progress, threads

A, B = blobs(0, 2500, 40), blobs(1, 2000, 40)


def global_state():
    limits = {library["filepath"]: library["num_threads"] for library in threadpool_info()}
    return limits, threading.active_count()


def test_heavy_libraries_are_imported_when_first_needed():
    script = """
import sys, otshift
assert "numpy" not in sys.modules
otshift.label_shift([0, 1], [1, 1])
assert not {"numba", "ot", "torch", "sklearn"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_threads_that_meet_a_half_imported_torch():
    script = """
import numpy as np, otshift
x, y = np.random.default_rng(0).random((2, 900, 64)), np.arange(900) % 10
otshift.otdd((x[0], y), (x[1], y), method="exact")
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_every_public_name_exists():
    assert all(getattr(otshift, name).__name__ == name for name in otshift.__all__)
    assert not hasattr(otshift, "nothing")


def test_threads_change_neither_the_number_nor_global_state():
    value = otshift.otdd(A, B)
    before = global_state()
    with ThreadPoolExecutor(3) as pool:
        values = list(pool.map(lambda _: otshift.otdd(A, B), range(6)))
    assert values == [value] * 6
    with threadpool_limits(1):
        assert otshift.otdd(A, B) == value
    assert global_state() == before


def test_ctrl_c_cancels_the_tasks_and_leaves_no_thread():
    started = []

    def endless(task):
        started.append(task)
        if task == 0:
            time.sleep(0.3)  # Let the caller finish starting its threads.
            _thread.interrupt_main()
        for _ in range(6000):
            time.sleep(0.01)
            threads.checkpoint()

    threads.parallel_map(abs, [1, 2], work=np.inf)
    before = global_state()
    with pytest.raises(KeyboardInterrupt):
        threads.parallel_map(endless, range(1000), work=np.inf)
    for thread in threading.enumerate():  # One that was just starting is not waited for.
        if thread.name.startswith("otshift"):
            thread.join(10)
    assert len(started) < 1000
    assert global_state() == before


def test_an_error_in_a_users_metric_reaches_the_caller():
    def metric(u, v):
        if len(u) > 100:
            raise MemoryError
        return cdist(u, v)

    otshift.otdd(A, B, "means")
    before = global_state()
    with pytest.raises(MemoryError):
        otshift.otdd(A, B, "exact", metric=metric)
    assert global_state() == before


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream", "notebook", "delay", "enabled", "shown"),
    [
        (Terminal, False, 0, True, True),
        (io.StringIO, True, 0, True, True),
        (io.StringIO, False, 0, True, False),
        (Terminal, False, 600, True, False),
        (Terminal, False, 0, False, False),
    ],
)
def test_progress_is_only_for_long_work_that_someone_watches(
    monkeypatch, stream, notebook, delay, enabled, shown
):
    monkeypatch.setattr(sys, "stderr", stream())
    monkeypatch.setattr(progress, "DELAY_SECONDS", delay)
    if notebook:
        monkeypatch.setitem(sys.modules, "ipykernel", object())
    otshift.otdd(A, B, progress=enabled)
    assert bool(sys.stderr.getvalue()) == shown
