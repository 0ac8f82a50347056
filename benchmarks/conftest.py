"""Loading real data, and timing otshift beside its baselines in one run."""

import gzip
import time
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

LINES = []
TEXTS = ("agnews", "dbpedia")


def pytest_addoption(parser):
    parser.addoption(
        "--data",
        action="append",
        default=[],
        type=Path,
        help="a folder of data sets, as docs/benchmarks.md describes; may be repeated",
    )
    parser.addoption("--figures", type=Path, help="a folder to keep the charts in")


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("otshift beside its baselines")
    for line in LINES:
        terminalreporter.line(line)


def topics(path):
    """Return 200 latent semantic features of each text, and its class."""
    import pandas as pd
    from sklearn.decomposition import TruncatedSVD
    from sklearn.feature_extraction.text import TfidfVectorizer

    table = pd.read_csv(path)
    counts = TfidfVectorizer(min_df=3, sublinear_tf=True).fit_transform(table["text"])
    x = TruncatedSVD(200, random_state=0).fit_transform(counts)
    return x / np.linalg.norm(x, axis=1).mean(), pd.factorize(table["label"], sort=True)[0]


@pytest.fixture(scope="session")
def load(request):
    """Return a function from a set's name to flat float32 features and labels."""

    def find(name):
        paths = [folder / name for folder in request.config.getoption("data")]
        return next(filter(Path.exists, paths), None) or pytest.skip(f"{name} is not in --data")

    def idx(name, header):
        return np.frombuffer(gzip.decompress(find(name).read_bytes()), np.uint8, offset=header)

    @cache
    def whole(name):
        if name == "fashion_train":
            x = idx("train-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28)
            y = idx("train-labels-idx1-ubyte.gz", 8)
        elif name in TEXTS:
            x, y = topics(find(f"{name}.csv.gz"))
        else:
            with np.load(find(f"{name}.npz")) as stored:
                x, y = stored["x"], stored["y"]
        if name.startswith("amazonreviews"):
            x = x > 0  # On the small frequencies, the calibration that QuaPy uses overflows.
        if name.startswith("usps"):
            x = np.array([Image.fromarray(image).resize((28, 28), Image.BILINEAR) for image in x])
        return x.reshape(len(x), -1).astype(np.float32) / (255 if x.ndim > 2 else 1), y

    return lambda name, rows=None: tuple(part[:rows] for part in whole(name))


@pytest.fixture
def compare(benchmark, request):
    """Return a function that times a call and then each baseline, all warm, best of a few."""

    def run(call, *baselines, rounds=3, baseline_rounds=1):
        value = benchmark.pedantic(call, rounds=rounds, warmup_rounds=1 if rounds > 1 else 0)
        seconds = benchmark.stats.stats.min
        parts, values = [f"{seconds:.3g} s"], []
        for baseline in baselines:
            times = []
            for _ in range(baseline_rounds):
                start = time.perf_counter()
                result = baseline()
                times.append(time.perf_counter() - start)
            name, ratio = baseline.func.__name__, min(times) / seconds
            benchmark.extra_info[name] = {"seconds": min(times), "value": result}
            parts.append(f"{name} {min(times):.3g} s ({ratio:.2f}x)")
            if result is not None:
                parts[-1] += f" {result:.6g}"
            values.append(result)
        LINES.append(f"{request.node.name}: {value:.6g} in {', '.join(parts)}")
        return value, *values

    return run


@pytest.fixture
def figures(request, tmp_path):
    return request.config.getoption("figures") or tmp_path


@pytest.fixture
def report(request):
    return lambda text: LINES.append(f"{request.node.name}: {text}")
