"""The import and two commands, in a new process with the compiled kernels already on disk."""

import subprocess
import sys

import pytest

IMPORT = "import time; t = time.perf_counter(); import otshift; print(time.perf_counter() - t)"


def test_import(compare):
    """The value is the seconds that the statement took, without the interpreter's own start."""
    compare(lambda: float(subprocess.check_output([sys.executable, "-c", IMPORT])))


@pytest.mark.parametrize("arguments", ["--help", "demo"])
def test_command(compare, arguments):
    compare(lambda: len(subprocess.check_output([sys.executable, "-m", "otshift", arguments])))
