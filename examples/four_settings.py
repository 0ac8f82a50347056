"""Redraw Figure 2 of the label-shift paper: three estimates of the shift, in each setting.

Usage: python examples/four_settings.py [SOURCE.npz TARGET.npz] [--out PICTURE]

Each file holds images `x` and digits `y`, such as USPS and MNIST. Without files, the two halves of
scikit-learn's digits stand in.
"""

import argparse

import numpy as np
import torch
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.model_selection import cross_val_predict
from sklearn.neural_network import MLPClassifier

import otshift
from otshift.nn import PotentialNetwork, ShiftLoss

REG, BATCH, DIGITS = 0.1, 256, 10
SETTINGS = {  # The digits of the source, and of the target.
    "closed": (range(10), range(10)),
    "partial": (range(10), range(5)),
    "open": (range(5), range(10)),
    "universal": (range(7), range(3, 10)),
}


def labelling_functions(x, y, digits):
    """Return the true labels of these digits' rows, and learned ones, as points of the simplex."""
    x, y = x[np.isin(y, digits)], y[np.isin(y, digits)]
    network = MLPClassifier(learning_rate_init=0.01, tol=3e-3, n_iter_no_change=3, random_state=0)
    learned = np.zeros((len(y), DIGITS))
    learned[:, digits] = cross_val_predict(network, x, y, cv=3, method="predict_proba")
    return np.eye(DIGITS)[y], learned


def dual_along_batches(u, v, steps):
    """Train a potential network on batches, and return its semi-dual on all rows as it goes."""
    loss = ShiftLoss(feature_weight=0, reg=REG, potential=PotentialNetwork(DIGITS), ascent_steps=1)
    u, v = torch.tensor(u, dtype=torch.float32), torch.tensor(v, dtype=torch.float32)
    values = {}
    for step in range(steps + 1):
        if step % max(steps // 10, 1) == 0:
            values[step] = loss.lower_bound((u, u), (v, v))
        a, b = (side[torch.randint(len(side), (BATCH,))] for side in (u, v))
        loss((a, a), (b, b))  # The network reads a row's label as its features.
    return values


parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("files", nargs="*", metavar="SOURCE.npz TARGET.npz")
parser.add_argument("--out", default="four_settings.png")
parser.add_argument("--steps", type=int, default=100)
options = parser.parse_args()
if len(options.files) not in (0, 2):
    parser.error("give two files, or none")
sides = [(stored["x"], stored["y"]) for stored in map(np.load, options.files)]
sides = sides or zip(
    *(np.array_split(part, 2) for part in load_digits(return_X_y=True)), strict=True
)
sides = [(x.reshape(len(x), -1).astype(np.float32) / x.max(), y) for x, y in sides]

torch.manual_seed(0)
figure = Figure(figsize=(11, 3.1), layout="constrained")
panels = figure.subplots(1, len(SETTINGS), sharey=True)
print("setting    exact LP  entropic optimum  dual, true labels  dual, learned")
for panel, (setting, digits) in zip(panels, SETTINGS.items(), strict=True):
    true, learned = zip(*map(labelling_functions, *zip(*sides, strict=True), digits), strict=True)
    exact = otshift.label_shift(*true)
    entropic = otshift.label_shift(*true, reg=REG, debias=False)
    panel.axhline(exact, color="C3", label="exact LP")
    panel.axhline(entropic, color="0.4", linestyle=":", label=f"entropic optimum, ε = {REG}")
    ends = []
    for pair, color, name in (
        (true, "C0", "true labels"),
        (learned, "C2", "learned probabilities"),
    ):
        values = dual_along_batches(*pair, options.steps)
        panel.plot(list(values), list(values.values()), color, label=f"entropic dual, {name}")
        ends.append(values[max(values)])
    spans = (f"{span[0]}–{span[-1]}" for span in digits)
    panel.set(title="{}: {} against {}".format(setting, *spans), xlabel="batches")
    print(f"{setting:10} {exact:8.3f} {entropic:17.3f} {ends[0]:18.3f} {ends[1]:14.3f}")
panels[0].set(ylabel="label shift", ylim=(0, None))
figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
figure.savefig(options.out, dpi=90)
