"""Compare handwritten digits with changed copies of others. The data comes with scikit-learn."""

import numpy as np
from sklearn.datasets import load_digits

import otshift

x, y = load_digits(return_X_y=True)
source = otshift.Dataset(x[::2], y[::2])
other_x, other_y = x[1::2], y[1::2]
low = other_y < 5
targets = {
    "other digits": (other_x, other_y),
    "only 0 to 4": (other_x[low], other_y[low]),
    "shuffled labels": (other_x, np.random.default_rng(0).permutation(other_y)),
    "inverted pixels": (16 - other_x, other_y),
}

print(f"{'target':16} {'OTDD':>7}  {'proved interval':19} label shift")
for name, target in targets.items():
    result = otshift.solve_otdd(source, target, method="gaussian")
    shift = otshift.solve_label_shift(source, target)
    interval = f"[{result.lower:.3f}, {result.upper:.3f}]"
    print(f"{name:16} {result.distance:7.3f}  {interval:19} {shift.shift:.3f} ({shift.setting})")
