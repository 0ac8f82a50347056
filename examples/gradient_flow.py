"""Move one labelled dataset onto another by descending the OTDD, and draw the flow.

Usage: python examples/gradient_flow.py [PICTURE]
"""

import sys

import torch
from matplotlib.figure import Figure
from sklearn.datasets import make_blobs, make_moons

import otshift

SHOWN = (0, 2, 6, 60)  # The steps that are drawn.

x, y = make_blobs(300, centers=[(3.5, 2.5), (-2.5, -2)], cluster_std=0.35, random_state=0)
x, y = torch.tensor(x, requires_grad=True), torch.tensor(y)
target = tuple(map(torch.tensor, make_moons(300, noise=0.06, random_state=0)))

loss = otshift.nn.OTDDLoss(reg=0.01, root=False)
optimizer = torch.optim.SGD([x], lr=0.05 * len(x))  # Each row has 1 / len(x) of the mass.
figure = Figure(figsize=(11, 2.6), layout="constrained")
panels = dict(zip(SHOWN, figure.subplots(1, len(SHOWN), sharex=True, sharey=True), strict=True))

for step in range(SHOWN[-1] + 1):
    if step in panels:
        distance = otshift.otdd((x, y), target)
        print(f"step {step:2}: OTDD {distance:.3f}")
        panels[step].scatter(*target[0].T, s=14, color="0.82")
        panels[step].scatter(*x.detach().T, s=5, c=y, cmap="coolwarm")
        panels[step].set(title=f"step {step}: OTDD {distance:.2f}", xticks=[], yticks=[], aspect=1)
    optimizer.zero_grad()
    loss((x, y), target).backward()
    optimizer.step()

figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "gradient_flow.png", dpi=90)
