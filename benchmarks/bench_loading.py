"""Reading each kind of file and loader, beside its underlying reader or a bare loop."""

import json
import re
import subprocess
import sys
import time
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow.parquet
import pytest
import torch
from torch.utils.data import DataLoader, TensorDataset

import otshift

SHAPES = [(1_000, 20), (1_000, 784), (1_000_000, 20), (100_000, 784)]
DATABASE = duckdb.connect()

# Each reads a file into memory, with its defaults.
READERS = {
    "csv": lambda path: DATABASE.read_csv(path).to_arrow_table(),
    "csv.gz": lambda path: DATABASE.read_csv(path).to_arrow_table(),
    "jsonl": lambda path: DATABASE.read_json(path).to_arrow_table(),
    "parquet": pyarrow.parquet.read_table,
    "npz": lambda path: dict(np.load(path)),
    "npy": np.load,
}
PEAK = """
import otshift, sys
def peak():
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024
def load(path):
    return otshift.load(path, None if ".np" in path else "label")
load(sys.argv[1])
before = peak()
print(load(sys.argv[2]).stored[:].nbytes, peak() - before)
"""


def rows(count, width):
    random = np.random.default_rng(0)
    return random.standard_normal((count, width), np.float32), random.integers(10, size=count)


def saved(folder, kind, count, width):
    (x, y), path = rows(count, width), str(folder / f"{count}.{kind}")
    if kind == "npz":
        np.savez(path, x=x, y=y)
    elif kind == "npy":
        np.save(path, x)
    else:
        frame = pd.DataFrame(x).add_prefix("f").assign(label=np.char.add("class ", y.astype(str)))
        if kind == "parquet":
            frame.to_parquet(path)
        else:
            DATABASE.from_df(frame).query("frame", f"COPY frame TO '{path}'")
    return path


def by_turns(ours, theirs, seconds=2):
    """Describe the best times of two calls that take turns."""
    best, end, turns = [np.inf, np.inf], time.perf_counter() + seconds, 0
    while turns < 3 or (time.perf_counter() < end and turns < 200):
        for k, call in enumerate((ours, theirs)):
            start = time.perf_counter()
            call()
            best[k] = min(best[k], time.perf_counter() - start)
        turns += 1
    return f"{best[0] * 1e3:.4g} ms against {best[1] * 1e3:.4g} ms: {best[0] / best[1]:.2f}x"


@pytest.mark.parametrize(("count", "width"), SHAPES)
@pytest.mark.parametrize("kind", READERS)
def test_files(report, tmp_path, kind, count, width):
    path, label = saved(tmp_path, kind, count, width), None if kind[:2] == "np" else "label"
    assert len(otshift.load(path, label)) == count
    text = by_turns(lambda: otshift.load(path, label), lambda: READERS[kind](path))
    if count > 1000:
        command = [sys.executable, "-c", PEAK, saved(tmp_path, kind, 10, width), path]
        features, peak = map(int, subprocess.check_output(command).split())
        text += f"; {features / 1e6:.0f} MB of features, peak {peak / 1e6:.0f} MB"
    report(text)
    for file in tmp_path.iterdir():
        file.unlink()


class Examples(torch.utils.data.Dataset):
    def __init__(self, x, y):
        self.x, self.y = x, y.tolist()

    def __len__(self):
        return len(self.y)

    def __getitem__(self, row):
        return self.x[row], self.y[row]


LOADERS = {
    "dataset": Examples,
    "loader": lambda x, y: DataLoader(Examples(x, y), 256, shuffle=True),
    "tensor-loader": lambda x, y: DataLoader(TensorDataset(x, y), 256, shuffle=True),
}


@pytest.mark.parametrize(("count", "width"), SHAPES)
@pytest.mark.parametrize("kind", LOADERS)
def test_loaders(report, kind, count, width):
    data = LOADERS[kind](*map(torch.from_numpy, rows(count, width)))

    def bare_loop():
        for _ in data if kind != "dataset" else DataLoader(data, 256):
            pass

    assert len(otshift.Dataset(data)) == count
    report(by_turns(lambda: otshift.Dataset(data), bare_loop))


@pytest.mark.parametrize(("count", "width"), SHAPES)
def test_frames(report, count, width):
    x, y = rows(count, width)
    frame = pd.DataFrame(x).add_prefix("f").assign(label=np.char.add("class ", y.astype(str)))

    def by_hand():
        np.ascontiguousarray(frame.drop(columns="label")), pd.factorize(frame["label"])

    assert len(otshift.Dataset(frame, label="label")) == count
    report(by_turns(lambda: otshift.Dataset(frame, label="label"), by_hand))


def test_the_largest_shape(report, tmp_path):
    """3.6 million rows of 768 columns, an 11 GB file, against 100,000 rows."""
    count, path = 3_600_000, tmp_path / "x.npy"
    x, y = rows(100_000, 768)
    mapped = np.lib.format.open_memmap(path, "w+", np.float32, (count, 768))
    for k, start in enumerate(range(0, count, len(x))):
        mapped[start : start + len(x)] = np.roll(x, k + 1, axis=1) + y[:, None] / np.float32(10)
    del mapped
    np.savez(tmp_path / "other.npz", x=x, y=y), np.save(tmp_path / "y.npy", np.resize(y, count))
    command = [sys.executable, "-m", "otshift", "compare", "x.npy", "other.npz"]
    command += ["--label-file", "y.npy", "--max-samples", "10000", "--json"]
    start, peak = time.perf_counter(), 0
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as process:
        while process.poll() is None:
            private = re.findall(
                r"RssAnon:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text()
            )
            peak = max([peak, *map(int, private)])
            time.sleep(0.02)
        assert json.load(process.stdout)["sampled"]
    report(f"{time.perf_counter() - start:.0f} s, {peak * 1024 / 1e9:.2f} GB of private memory")
    path.unlink()
