"""A matrix and a ranking hold the numbers that single calls give."""

import itertools
import pickle
from importlib import import_module

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from problems import blobs, datasets, probabilities
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression

import otshift
from otshift import Dataset, label_shift, otdd, pairwise, rank_sources
from otshift.analysis import measures
from otshift.distance import bures

SETS = {name: blobs(k, 40 + 7 * k, classes=2 + k % 3) for k, name in enumerate("pqrst")}
OPTIONS = [
    {},
    {"method": "exact", "p": 1},
    {"method": "exact", "metric": "cosine"},
    {"method": "exact", "metric": lambda u, v: cdist(u, v) + (u[:, :1] > v[:, 0])},
    {"method": "upper_bound"},
    {"method": "means", "feature_weight": 0},
    {"method": "exact", "max_samples": 30},
    {"label_weight": 0},
    {"max_samples": 30, "label_weight": 3},
    {"reg": 1.0},
    {"reg": 1.0, "debias": False},
]


@pytest.fixture
def side_by_side(monkeypatch):
    """Give even tiny problems a thread each."""
    monkeypatch.setattr(measures, "SMALL_WORK", 0)


@pytest.mark.parametrize("options", OPTIONS, ids=lambda options: "-".join(options))
def test_each_entry_is_the_single_call(options, side_by_side):
    sets = list(SETS.values())[:3]
    matrix = pairwise(sets, **options)
    expected = [[otdd(a, b, **options) for b in sets] for a in sets]
    np.testing.assert_allclose(np.asarray(matrix), expected, rtol=2e-3, atol=1e-4)
    assert (matrix.lower <= matrix.upper).all()
    assert matrix.names == (0, 1, 2)


@pytest.mark.parametrize("options", [{}, {"label_weight": 9}, {"max_samples": 280}, {"tol": 1e-8}])
def test_wide_datasets_of_small_classes(options):
    sets = [blobs(k, columns=90, sizes=[40] * (7 + k) + [1, 2]) for k in range(2)]
    random = np.random.default_rng(0)
    weights = random.uniform(0, 2, len(sets[0][1])).round(1)
    sets += [sets[0], Dataset(sets[0][0][::-1] + 1e4, sets[0][1][::-1], weights=weights)]
    matrix = pairwise(sets, **options)
    for i, j in itertools.combinations(range(4), 2):
        exact = otshift.solve_otdd(sets[i], sets[j], **{**options, "tol": 1e-8})
        assert matrix.lower[i, j] <= exact.upper
        assert exact.lower <= matrix[i, j] <= exact.upper * 1.001 + 1e-4


def test_class_statistics_are_computed_once(side_by_side, monkeypatch):
    calls, factors = [], bures.stacked_factors
    monkeypatch.setattr(bures, "stacked_factors", lambda s: calls.append(s) or factors(s))
    pairwise(SETS)
    assert len(calls) == len(SETS)


def test_names_frames_and_plots():
    matrix, ranking = pairwise(SETS), rank_sources(SETS["r"], SETS, top=3)
    assert matrix["p", "s"] == matrix["s", "p"] == otdd(SETS["p"], SETS["s"])
    assert matrix.to_frame().loc["q", "t"] == matrix["q", "t"]
    assert list(ranking.names) == list(matrix.to_frame()["r"].sort_values().index[:3])
    assert dict(ranking) == ranking.to_frame()["distance"].to_dict()
    assert (ranking[0][0], len(ranking), len(ranking.beyond)) == ("r", 3, 2)
    for result in (matrix, ranking):
        ax = result.plot(Figure().add_subplot())
        assert [text.get_text() for text in ax.get_yticklabels()] == list(result.names)
        assert repr(pickle.loads(pickle.dumps(result))) == repr(result)
    named = [Dataset(*data, name=name) for name, data in SETS.items()]
    assert pairwise(named).names == tuple(SETS)
    assert pairwise([named[0]] * 2).names == (0, 1)
    assert np.asarray(pairwise(named[:1])).tolist() == [[0]]
    assert rank_sources(named[0], {"target": named[1]})[0] == ("target", matrix["p", "q"])


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_grouped_frame_is_told_the_way(library):
    x, y = SETS["p"]
    frame = import_module(library).DataFrame({"x": x[:, 0], "y": y, "site": np.arange(40) // 20})
    groups = frame.groupby("site") if library == "pandas" else frame.group_by("site")
    with pytest.raises(ValueError, match=r"dict\(iter\(groups\)\).*drop="):
        pairwise(groups, label="y")
    assert len(pairwise(dict(iter(groups)), label="y", drop="site").names) == 2


def test_one_scale_for_all():
    x = np.concatenate([x for x, _ in SETS.values()])
    scaled = [((own - x.mean(0)) / x.std(0), y) for own, y in SETS.values()]
    np.testing.assert_allclose(pairwise(SETS, standardize=True), pairwise(scaled), rtol=1e-3)


def test_label_shifts():
    labels = {"hard": [0, 0, 1], **{k: probabilities(k, 150, 3, 0.2 + k) for k in range(6)}}
    matrix = pairwise(labels, measure="label_shift", p=2)
    for a, b in itertools.combinations(labels, 2):
        assert matrix[a, b] == pytest.approx(label_shift(labels[a], labels[b], p=2))
    full = rank_sources(labels[0], labels, measure="label_shift")
    assert rank_sources(labels[0], labels, measure="label_shift", top=2)[:] == full[:2]
    learned = pairwise(SETS, measure="label_shift", labeler=LogisticRegression())
    assert learned["p", "q"] == label_shift(SETS["p"], SETS["q"], labeler=LogisticRegression())


@pytest.mark.parametrize("options", OPTIONS, ids=lambda options: "-".join(options))
def test_the_top_is_that_of_the_full_ranking(options, side_by_side):
    x, y = blobs(0, 400)
    sources = [(x[k::8] + k // 2 / 3, y[k::8]) for k in range(8)]
    sources += [sources[1], blobs(1)]  # A tie.
    full = rank_sources((x[:50], y[:50]), sources, **options)
    top = rank_sources((x[:50], y[:50]), sources, top=3, **options)
    assert list(top) == full[:3]
    assert all(bound <= dict(full)[name] for name, bound in top.beyond.items())


def test_a_solve_that_ends_above_the_cut_changes_nothing():
    x, y = blobs(0, 7000, 70, classes=40)
    target, *sources = ((x[k::7], y[k::7]) for k in range(7))
    full, top = (rank_sources(target, sources, top=top, n_jobs=1) for top in (None, 1))
    assert top[:] == full[:1]
    assert all(top[0][1] <= bound <= dict(full)[name] for name, bound in top.beyond.items())


def test_far_sources_are_never_solved(monkeypatch):
    solved, interval = [], measures.Distance.interval
    monkeypatch.setattr(
        measures.Distance, "interval", lambda *sides: solved.append(1) or interval(*sides)
    )
    x, y = blobs(0)
    ranking = rank_sources((x, y), [(x + 20 - k, y) for k in range(20)], top=2, n_jobs=1)
    assert (ranking.names, len(solved)) == ((19, 18), 2)


@pytest.fixture(params=["by a solve", "by the matrix"])
def screened(request, both_paths, monkeypatch):
    if request.param == "by the matrix":
        monkeypatch.setattr("otshift.distance.comparison.TABULATED_PAIRS", range(10**6))


@given(datasets(), st.sampled_from(OPTIONS[:-2]), st.floats(0.1, 1.2))
def test_no_screen_exceeds_the_distance(screened, pair, options, part):
    if options.get("metric") == "cosine":
        return
    measure, _ = measures.measure_for("otdd", options)
    a, b = measure.read(dict(zip("ab", pair, strict=True)), {})
    upper = measure.interval(a, b).upper
    assert all(screen(a, b, part * upper) <= upper for screen in measure.screens(10**9))


def test_on_each_device(device):
    x, y = blobs(0, 1200, 12)
    sources = [(x[k::3] * (1 + k / 4), y[k::3]) for k in (2, 0, 1, 2, 1)]
    assert rank_sources((x[:400], y[:400]), sources, top=1, device=device, n_jobs=1).names == (1,)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pairwise([]), "datasets is empty"),
        (lambda: pairwise("a.csv"), "a list of datasets"),
        (lambda: rank_sources(SETS["p"], SETS["q"]), "a list of datasets"),
        (lambda: pairwise(SETS, measure="mmd"), "measure must be one of"),
        (lambda: pairwise(SETS, n_jobs=0), "n_jobs= takes"),
        (lambda: pairwise({**SETS, "wide": blobs(0, columns=5)}), "4 columns and 'wide' has 5"),
        (lambda: rank_sources(SETS["p"], {"bare": SETS["q"][0]}), "'bare' has no labels"),
        (lambda: rank_sources(SETS["p"], SETS, top=0), "top= takes"),
        (lambda: pairwise({"n": [1], "t": ["1"]}, measure="label_shift"), "'n' has int"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_unknown_options_and_unproved_values():
    with pytest.raises(TypeError, match="'method'"):
        pairwise(SETS, measure="label_shift", method="exact")
    with pytest.raises(otshift.ConvergenceError):
        pairwise(SETS, max_iter=0)
