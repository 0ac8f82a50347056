"""A new process, with the compiled kernels already on disk."""

import subprocess
import sys

import pytest

DATA = (
    "import numpy as np; x = np.random.default_rng(0).random((2, {0}, 10)); y = np.arange({0}) % 5"
)
CALL = "import otshift; otshift.otdd((x[0], y), (x[1], y))"


@pytest.mark.parametrize(
    ("setup", "timed"),
    [("", "import otshift"), (DATA.format(200), CALL), (DATA.format(2000), CALL)],
    ids=["import", "first-call-200", "first-call-2000"],
)
def test_new_process(compare, setup, timed):
    """The value is the seconds that the statement took, without the interpreter's own start."""
    script = (
        f"import time\n{setup}\nt = time.perf_counter()\n{timed}\nprint(time.perf_counter() - t)"
    )
    compare(lambda: float(subprocess.check_output([sys.executable, "-c", script])))


@pytest.mark.parametrize("arguments", ["--help", "demo"])
def test_command(compare, arguments):
    compare(lambda: len(subprocess.check_output([sys.executable, "-m", "otshift", arguments])))
