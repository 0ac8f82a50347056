"""Does a small distance predict that pretraining helps? And how does it vary with sample size?"""

import copy
from itertools import permutations, product
from typing import NamedTuple

import numpy as np
import torch
from matplotlib.figure import Figure
from scipy.stats import spearmanr
from torch import nn

import otshift

SEEDS = 5
DISTANCES = {
    "Gaussian": {},
    "exact": {"method": "exact"},
    "features only": {"label_weight": 0},
    "labels only": {"feature_weight": 0},
    "means only": {"method": "means"},
}
FEW = "Gaussian, on the tuning rows"
DISTANCE_ROWS, TEST_ROWS, PRETRAINING_ROWS = 2000, 2000, 4500


class Family(NamedTuple):
    sets: tuple[str, ...]
    tuning_rows: tuple[int, int]


FAMILIES = {
    "images": Family(
        ("mnist_train", "usps_train", "emnist_a_to_m", "kmnist_test", "fashion_train"), (100, 500)
    ),
    "Office-31": Family(tuple(f"office31_{d}" for d in ("amazon", "dslr", "webcam")), (62, 155)),
    "Office-Caltech": Family(
        tuple(f"officecaltech_surf_{d}" for d in ("amazon", "caltech", "dslr", "webcam")), (20, 50)
    ),
    "reviews": Family(
        tuple(f"amazonreviews_{d}" for d in ("books", "dvd", "electronics", "kitchen")), (20, 100)
    ),
}


def lenet(classes):
    return nn.Sequential(
        *(nn.Unflatten(1, (1, 28, 28)), nn.Conv2d(1, 6, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(6, 16, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()),
        *(nn.Linear(400, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, classes)),
    )


def trained(model, x, y, steps):
    x, y = torch.as_tensor(x), torch.as_tensor(y).long()
    rate = 1e-2 if isinstance(model, nn.Linear) else 1e-3
    optimiser = torch.optim.Adam(model.parameters(), rate, weight_decay=1e-6)
    for rows in torch.randint(len(x), (steps, 64)):
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(x[rows]), y[rows]).backward()
        optimiser.step()
    return model


@torch.no_grad()
def error(model, x, y):
    return np.mean(model(torch.as_tensor(x)).argmax(1).numpy() != y)


def one_seed(sets, tuning_rows, images, seed):
    """Return the relative drops in error, (sizes, source, target), and each distance matrix."""
    torch.manual_seed(seed)
    orders = [np.random.default_rng(seed).permutation(len(y)) for _, y in sets]
    sets = [(x[order], y[order]) for (x, y), order in zip(sets, orders, strict=True)]
    wholes = [(x[-PRETRAINING_ROWS:], y[-PRETRAINING_ROWS:]) for x, y in sets]

    def fresh(x, y):
        return lenet(y.max() + 1) if images else nn.Linear(x.shape[1], y.max() + 1)

    pretrained = [trained(fresh(*whole), *whole, 1400 if images else 500) for whole in wholes]
    drops = np.full((len(tuning_rows), len(sets), len(sets)), np.nan)
    for (k, rows), (j, (x, y)) in product(enumerate(tuning_rows), enumerate(sets)):
        tuning, test = (x[:rows], y[:rows]), (x[rows:][:TEST_ROWS], y[rows:][:TEST_ROWS])
        alone = error(trained(fresh(x, y), *tuning, 300), *test)
        for i in sorted(set(range(len(sets))) - {j}):
            model = copy.deepcopy(pretrained[i])
            if images:  # Their classes differ.
                model[-1] = fresh(x, y)[-1]
            drops[k, i, j] = 1 - error(trained(model, *tuning, 300), *test) / alone

    samples = [otshift.Dataset(x[:DISTANCE_ROWS], y[:DISTANCE_ROWS]) for x, y in wholes]
    distances = {name: otshift.pairwise(samples, **options) for name, options in DISTANCES.items()}
    few = [(x[: tuning_rows[-1]], y[: tuning_rows[-1]]) for x, y in sets]
    distances[FEW] = [[otshift.otdd(source, target) for target in few] for source in samples]
    return drops, {name: np.asarray(matrix) for name, matrix in distances.items()}


def correlation(distances, drops):
    pairs = ~np.isnan(drops)
    return spearmanr(distances[pairs], drops[pairs]).statistic


def described(distances, drops):
    """Pairs share datasets, so the p-value is Mantel's: it permutes the datasets, not the pairs."""
    mean_distances, mean_drops = distances.mean(axis=0), drops.mean(axis=0)
    rho, by_seed = correlation(mean_distances, mean_drops), list(map(correlation, distances, drops))
    orders = permutations(range(len(mean_drops)))
    null = [correlation(mean_distances[np.ix_(order, order)], mean_drops) for order in orders]
    nearest = np.where(np.isnan(mean_drops), np.inf, mean_distances).argmin(axis=0)
    hits = np.sum(nearest == np.nanargmax(mean_drops, axis=0))
    return (
        f"rho {rho:.2f} (seeds {min(by_seed):.2f} to {max(by_seed):.2f}), "
        f"p {np.mean(np.array(null) <= rho + 1e-9):.2f}, nearest best {hits} of {len(nearest)}"
    )


def test_transfer(report, load, figures):
    figure = Figure((12, 3.2), layout="constrained")
    for ax, (title, family) in zip(figure.subplots(1, 4), FAMILIES.items(), strict=True):
        sets = list(map(load, family.sets))
        if title != "images":
            sets = [(x / np.linalg.norm(x, axis=1, keepdims=True).clip(1e-9), y) for x, y in sets]
        runs = [one_seed(sets, family.tuning_rows, title == "images", s) for s in range(SEEDS)]
        distances = {name: np.array([run[1][name] for run in runs]) for name in runs[0][1]}
        for k, rows in enumerate(family.tuning_rows):
            drops = np.array([run[0][k] for run in runs])
            report(f"{title}, {rows} rows: mean drop {np.nanmean(drops):.1%}")
            for name, matrices in distances.items():
                report(f"    {name}: {described(matrices, drops)}")
            errors = 100 * drops.std(axis=0, ddof=1).ravel() / SEEDS**0.5
            points = distances["Gaussian"].mean(axis=0).ravel(), 100 * drops.mean(axis=0).ravel()
            ax.errorbar(*points, errors, fmt="o", markersize=4, label=f"{rows} tuning rows")
        ax.axhline(0, color="0.7", linewidth=0.8)
        ax.set(title=title, xlabel="Gaussian OTDD"), ax.locator_params(nbins=5)
        ax.set_ylim(top=1.3 * ax.get_ylim()[1]), ax.legend(fontsize=8)
    figure.axes[0].set_ylabel("drop in error, %")
    figure.savefig(figures / "transfer.png", dpi=90)


def test_stability(report, load, figures):
    sizes, random = (100, 300, 1000, 3000), np.random.default_rng(0)
    mnist, usps = load("mnist_train"), load("usps_train")

    def some(data, count):
        rows = random.choice(len(data[1]), count, replace=False)
        return data[0][rows], data[1][rows]

    figure = Figure((10, 3.2), layout="constrained")
    for ax, reg in zip(figure.subplots(1, 3, sharey=True), (None, 2, 20), strict=True):
        for m in sizes:
            values = np.array([
                [otshift.otdd(some(mnist, n), some(usps, m), reg=reg) for _ in range(10)]
                for n in sizes
            ])  # fmt: skip
            means, spreads = values.mean(axis=1), values.std(axis=1, ddof=1)
            ax.errorbar(sizes, means, spreads, marker="o", markersize=3, label=f"{m:,} of USPS")
            report(f"reg {reg}, {m} of USPS: {means.round(2)} ± {spreads.round(2)}")
        ax.set(title=f"reg={reg}", xscale="log", xlabel="rows of MNIST")
    figure.axes[0].set_ylabel("Gaussian OTDD"), figure.axes[-1].legend(fontsize=8)
    figure.savefig(figures / "stability.png", dpi=90)
