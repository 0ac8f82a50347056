"""Theorem 4 of the label-shift paper: under label shift, invariant features cost target accuracy.

Usage: python examples/invariance.py [--out PICTURE] [--steps N]

As in the paper's Figure 3, a classifier learns the source while a loss draws the features of the
two domains together. The source has all ten digits alike, and the target mostly the first three.
"""

import argparse

import numpy as np
import torch
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from torch import nn

import otshift
from otshift.nn import OTDDLoss

BATCH = 96


def train(source, target, weight, steps):
    """Yield the step, the distance between the domains' features, and both accuracies."""
    torch.manual_seed(0)
    generator, head = (
        nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 16)),
        nn.Linear(16, 10),
    )
    adam = torch.optim.Adam([*generator.parameters(), *head.parameters()], 5e-3)
    distance = OTDDLoss(label_weight=0, root=False)

    def features(x):  # On a sphere, or else shrinking them would be enough.
        return 4 * nn.functional.normalize(generator(x))

    for step in range(1, steps + 1):
        rows, others = (torch.randint(len(y), (BATCH,)) for _, y in (source, target))
        z = features(source[0][rows])
        loss = nn.functional.cross_entropy(head(z), source[1][rows])
        loss += weight * step / steps * distance(z, features(target[0][others]))
        adam.zero_grad()
        loss.backward()
        adam.step()
        if step % (steps // 10) == 0:
            with torch.no_grad():
                sides = [(features(x), y) for x, y in (source, target)]
                scores = [(head(z).argmax(dim=1) == y).float().mean().item() for z, y in sides]
            yield step, otshift.otdd(*sides, label_weight=0), *scores


parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--out", default="invariance.png")
parser.add_argument("--steps", type=int, default=600)
options = parser.parse_args()

x, y = load_digits(return_X_y=True)
x, y, rows = torch.tensor(x / 16, dtype=torch.float32), torch.tensor(y), np.arange(len(y))
kept = (rows >= 900) & ((y.numpy() < 3) | (rows % 10 == 0))
source, target = (x[:900], y[:900]), (x[kept], y[kept])
print(f"label shift {otshift.label_shift(source, target):.2f}")

figure = Figure(figsize=(9, 2.9), layout="constrained")
panels = figure.subplots(1, 3)
titles = "distance between the features", "source accuracy", "target accuracy"
print("features  distance  source accuracy  target accuracy")
for name, weight in {"free": 0, "invariant": 1}.items():
    steps, *curves = zip(*train(source, target, weight, options.steps), strict=True)
    for panel, title, curve in zip(panels, titles, curves, strict=True):
        panel.plot(steps, curve, label=f"{name} features")
        panel.set(title=title, xlabel="steps", ylim=(0, 1.05) if "accuracy" in title else (0, 5))
    print("{:9} {:8.2f} {:16.3f} {:16.3f}".format(name, *(curve[-1] for curve in curves)))
panels[1].legend(loc="lower left")
figure.savefig(options.out, dpi=90)
