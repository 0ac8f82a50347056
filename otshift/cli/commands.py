"""What each command computes."""

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from otshift.cli.arguments import DISTANCE, FOR_ALL, PER_FILE
from otshift.data.adapter import Adapter, check_spelling
from otshift.data.dataset import Dataset
from otshift.errors import option
from otshift.options import choice, positive, with_defaults
from otshift.report.findings import AllPairs, Comparison, Findings, Priors, Ranked
from otshift.runtime.progress import progress_bar
from otshift.shift.cloud import clash

if TYPE_CHECKING:
    from otshift.distance.request import Request

FOR_LABEL_SHIFT = ("p", "tol", "device", "random_state")


def compare(chosen: Namespace) -> Findings:
    settings = {"method": "gaussian", **_given(chosen, DISTANCE)}
    request = _request(settings, chosen.n_jobs)
    splits = positive("permutations", chosen.permutations) or (199 if chosen.test else 0)
    if splits:
        from otshift.analysis.permutation import check_fair

        check_fair(request)
    sides, options, overrides = _inputs(chosen)
    with progress_bar(True):
        a, b = request.comparable(sides, options, overrides=overrides)
    a.name, b.name = _short_names(chosen.files)
    return _compared(a, b, settings, splits, chosen.n_jobs)


def rank(chosen: Namespace) -> Findings:
    from otshift.analysis.ranking import rank_sources

    datasets, settings, options = _many(chosen)
    target = next(iter(datasets))
    ranking = rank_sources(datasets.pop(target), datasets, top=chosen.top, **settings, **options)
    return Ranked(settings, target, ranking)


def matrix(chosen: Namespace) -> Findings:
    from otshift.analysis.matrix import pairwise

    datasets, settings, options = _many(chosen)
    return AllPairs(settings, pairwise(datasets, **settings, **options))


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
    source.name, target.name = _short_names(chosen.files)
    estimate = estimate_priors(
        source,
        target,
        method=chosen.method,
        classifier="precomputed" if chosen.precomputed else None,
        standardize=bool(chosen.standardize),
        random_state=chosen.random_state,
    )
    return Priors(
        _given(chosen, ("method", "standardize", "random_state")), source, target, estimate
    )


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
    return _compared(a, b, {"method": "gaussian"}, 0, None)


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


def _request(settings: dict[str, Any], n_jobs: int | None) -> "Request":
    from otshift.distance.request import Request
    from otshift.distance.solve import solve_otdd

    return Request.checked(with_defaults(solve_otdd, {**settings, "n_jobs": n_jobs}))


def _compared(
    a: Dataset, b: Dataset, settings: dict[str, Any], splits: int, n_jobs: int | None
) -> Comparison:
    """The datasets are already standardised, if they are to be."""
    from otshift.distance.solve import solve_otdd
    from otshift.shift.solve import solve_label_shift

    check_spelling(a, b)
    no_shift, options = _why_no_shift(a, b), {**settings, "standardize": False, "n_jobs": n_jobs}
    shift = None if no_shift else solve_label_shift(a, b)
    test = None
    if splits:  # Its import loads numba, which a small comparison does without.
        from otshift.analysis.permutation import permutation_test

        test = permutation_test(a, b, n_permutations=splits, **options)
    a, b = _request(settings, n_jobs).labelled([a, b])  # The findings describe these.
    return Comparison(settings, a, b, solve_otdd(a, b, **options), shift, no_shift, test)


def _why_no_shift(a: Dataset, b: Dataset) -> str:
    """The OTDD needs no common labels, so it is given even where the label shift cannot be."""
    for side in (a, b):
        if side.y is None:
            return f"{side.name!r} has no labels of its own."
    return clash(a.classes, b.classes, (a.name or "a", b.name or "b"))


def _given(chosen: Namespace, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: getattr(chosen, name) for name in names if getattr(chosen, name) is not None}


def _many(chosen: Namespace) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
    """Return the files by name, the options that change the numbers, and the other options."""
    files, settings = chosen.files, _given(chosen, DISTANCE)
    if chosen.measure == "label_shift" and (ignored := settings.keys() - set(FOR_LABEL_SHIFT)):
        raise ValueError(f"{option(min(ignored))} plays no part in the label shift.")
    if twice := [name for name in files if files.count(name) > 1]:
        raise ValueError(f"{twice[0]!r} is given twice.")
    if chosen.label_file and len(chosen.label_file) != len(files):
        raise ValueError(f"Give {option('label_file')} once for each of the {len(files)} files.")
    options = _given(chosen, (*FOR_ALL, "n_jobs"))
    for name, values in _given(chosen, PER_FILE).items():
        if len(values) > 1:
            raise ValueError(f"{option(name)} is given twice, but here it holds for all files.")
        options[name] = values[0]
    pairs = zip(map(Path, files), map(Path, chosen.label_file), strict=False)
    datasets = dict(zip(_short_names(files), pairs if chosen.label_file else files, strict=True))
    return datasets, {"measure": chosen.measure, **settings}, options


def _inputs(chosen: Namespace) -> tuple[dict[str, Any], dict[str, Any], dict[str, dict[str, Any]]]:
    """Return the two datasets' files, the options for both, and those for each alone."""
    options = {name: getattr(chosen, name) for name in FOR_ALL}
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
    sides: dict[str, Any] = dict(zip("ab", chosen.files, strict=True))
    for side, labels in zip("ab", chosen.label_file, strict=False):
        sides[side] = Path(sides[side]), Path(labels)
    return sides, options, overrides


def _short_names(files: list[str]) -> list[str]:
    """Leave out the folders, where the files' own names tell them apart."""
    names = [Path(file).name for file in files]
    return names if all(names) and len(set(names)) == len(names) else files
