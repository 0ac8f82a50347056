"""Made-up datasets, and the checks that many tests share."""

import numpy as np
from hypothesis import strategies as st


def blobs(seed, rows=60, columns=4, classes=3, sizes=None):
    """Gaussian classes, each with its own mean and covariance."""
    random = np.random.default_rng(seed)
    y = np.arange(rows) % classes if sizes is None else np.repeat(np.arange(len(sizes)), sizes)
    count = y.max() + 1
    means, spreads = random.normal(size=(count, columns)), random.uniform(0.2, 2, (count, columns))
    mixing = np.eye(columns) + random.normal(size=(columns, columns)) / (2 * columns**0.5)
    return means[y] + (spreads[y] * random.normal(size=(len(y), columns))) @ mixing, y


def probabilities(seed, rows, classes, concentration=0.3):
    return np.random.default_rng(seed).dirichlet(np.full(classes, concentration), rows)


@st.composite
def datasets(draw, count=2):
    """Labelled sets of one width: smooth, on a grid with ties and repeats, or far from round."""
    columns = draw(st.integers(1, 8))
    kind = draw(st.sampled_from(["smooth", "grid", "stretched"]))
    result = []
    for _ in range(count):
        rows, classes = draw(st.integers(1, 50)), draw(st.integers(1, 4))
        x, y = blobs(draw(st.integers(0, 10**6)), rows, columns, classes)
        stretched = x * 10.0 ** -np.arange(columns)
        result.append(({"smooth": x, "grid": x.round(), "stretched": stretched}[kind], y))
    return result


def spread(*pairs):
    """The root-mean-square spread of the datasets together, each with the same mass."""
    clouds = [np.asarray(x, float) for x, _ in pairs]
    mean = np.mean([x.mean(axis=0) for x in clouds], axis=0)
    return np.sqrt(np.mean([np.square(x - mean).sum(axis=1).mean() for x in clouds]))


def assert_proves(result, value, scale=1.0, tol=1e-3):
    """The interval holds the oracle's value, up to the oracle's own rounding, and is narrow."""
    rounding = 1e-10 * value + (1e-7 * scale if value < 1e-4 * scale else 1e-10 * scale)
    assert result.lower - rounding <= value <= result.upper + rounding
    assert 0 <= result.upper - result.lower <= tol * result.upper + 1.001e-6 * scale
    assert float(result) == result.upper
