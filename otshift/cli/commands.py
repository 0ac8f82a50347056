"""What each command computes."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

from otshift.cli.arguments import FOR_BOTH, PER_FILE
from otshift.data import preparing
from otshift.data.adapter import Adapter
from otshift.data.dataset import Dataset
from otshift.errors import option
from otshift.options import checked_seed, choice
from otshift.report.findings import Comparison, Findings, Priors
from otshift.runtime.progress import progress_bar

DISTANCE = (
    *("method", "p", "metric", "feature_weight", "label_weight"),
    *("max_samples", "tol", "device", "random_state"),
)


def compare(chosen: Namespace) -> Findings:
    from otshift.distance.checks import check_options

    check_options(chosen.method, chosen.p, chosen.metric, chosen.label_weight, False)
    sides, options, overrides = _inputs(chosen)
    clusters = preparing.checked_clusters(chosen.pseudo_labels)
    optional = "ab" if clusters or not chosen.label_weight else ""
    with progress_bar(True):
        a, b = preparing.comparable(
            sides, options, chosen.standardize, optional_labels=optional, overrides=overrides
        )
    _shorten_names(a, b)
    settings = {name: getattr(chosen, name) for name in DISTANCE}
    return Comparison.of(
        a, b, clusters, checked_seed(chosen.random_state), settings, chosen.standardize
    )


def priors(chosen: Namespace) -> Findings:
    from otshift.shift.priors.estimator import estimate_priors
    from otshift.shift.priors.methods import METHODS

    choice("method", chosen.method, tuple(METHODS))
    sides, options, overrides = _inputs(chosen)
    with progress_bar(True):
        source, target = Adapter(options).with_features(
            sides, unlabelled="b", align=not chosen.precomputed, overrides=overrides
        )
    if source.y is None:
        raise ValueError(
            f"Dataset {source.name!r} has no labels. Name them with {option('label')}."
        )
    _shorten_names(source, target)
    estimate = estimate_priors(
        source,
        target,
        method=chosen.method,
        classifier="precomputed" if chosen.precomputed else None,
        standardize=chosen.standardize,
        random_state=chosen.random_state,
    )
    return Priors(source, target, estimate)


def demo(chosen: Namespace) -> Findings:
    """Compare half of the digits that come with scikit-learn with the other half, changed."""
    from sklearn.datasets import load_digits

    digits = load_digits()
    images, y = digits.images[1::2].copy(), digits.target[1::2]
    images[y == 1] = images[y == 1].swapaxes(1, 2)
    kept = (y < 8) | ((y == 8) & (np.arange(len(y)) % 3 == 0))
    a = Dataset(digits.images[::2], digits.target[::2], name="digits")
    b = Dataset(images[kept], y[kept], name="changed")
    b.notes = ("other digits, with no 9, few 8s, and each 1 on its side",)
    return Comparison.of(a, b, False, 0, {"method": "gaussian"}, False)


def excesses(findings: Findings, chosen: Namespace) -> list[str]:
    """Return a message for each limit that is exceeded."""
    messages = []
    for name, (subject, value) in zip(
        ("fail_above", "fail_above_shift"), findings.values(), strict=False
    ):
        if (limit := getattr(chosen, name, None)) is None:
            continue
        if value is None:
            raise ValueError(f"{option(name)} cannot be checked, since there is no {subject}.")
        if round(value, 12) > limit:
            messages.append(f"The {subject}, {value:.6g}, is above {limit:g}.")
    return messages


def _inputs(chosen: Namespace) -> tuple[dict[str, Any], dict[str, Any], dict[str, dict[str, Any]]]:
    """Return the two datasets' files, the options for both, and those for each alone."""
    options = {name: getattr(chosen, name) for name in FOR_BOTH}
    overrides: dict[str, dict[str, Any]] = {"a": {}, "b": {}}
    for name in (*PER_FILE, "label_file"):
        if len(getattr(chosen, name) or []) > 2:
            raise ValueError(f"{option(name)} is given more than twice, but there are two files.")
    for name in PER_FILE:
        values = getattr(chosen, name) or []
        if len(values) == 1:
            options[name] = values[0]
        elif values:
            overrides["a"][name], overrides["b"][name] = (None if v == "" else v for v in values)
    sides: dict[str, Any] = {"a": chosen.a, "b": chosen.b}
    for side, labels in zip("ab", chosen.label_file, strict=False):
        sides[side] = Path(sides[side]), Path(labels)
    return sides, options, overrides


def _shorten_names(a: Dataset, b: Dataset) -> None:
    """Leave out the folders, where the files' own names tell them apart."""
    first, second = (Path(side.name or "").name for side in (a, b))
    if first and second and first != second:
        a.name, b.name = first, second
