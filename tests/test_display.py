"""What results print as, and what their plots show."""

import pickle
from itertools import pairwise

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from problems import blobs

import otshift
from otshift.display.summary import proved

matplotlib.use("agg")
A, B = blobs(0, 90), blobs(1, 50)


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    pyplot.close("all")


def test_the_shares_of_features_and_labels():
    moved = A[0] + [3, 4, 0, 0], A[1]
    result = otshift.solve_otdd(A, moved, label_weight=3)
    assert (result.feature_share, result.label_share) == pytest.approx((0.25, 0.75))
    assert "25% is features and 75% is labels" in repr(pickle.loads(pickle.dumps(result)))
    assert [move[:3] for move in sorted(result.class_moves())] == [
        (k, k, pytest.approx(1)) for k in range(3)
    ]
    assert otshift.solve_otdd(A, moved, label_weight=0).feature_share == 1
    assert otshift.solve_otdd(A, A).feature_share == 0
    assert otshift.solve_otdd(A, moved, reg=1).label_share is None


def test_a_printed_interval_is_rounded_outward():
    assert proved(1.2345678, 1.2345712) == "[1.23456, 1.23458]"


def test_names_stay_text_in_a_notebook():
    a = A[0], np.array(["<b>", "x\ny", "z"])[A[1]]
    distance = otshift.solve_otdd(a, a)
    for result in (
        distance,
        distance.class_costs,
        otshift.solve_label_shift(a, a),
        otshift.estimate_priors(a, a),
    ):
        assert "&lt;b&gt;" in result._repr_html_()
        assert "<b>" not in result._repr_html_()
        assert r"x\ny" in repr(result)


def test_plots_show_the_results_on_the_axes_given():
    distance, shift = otshift.solve_otdd(A, B), otshift.solve_label_shift(A, B)
    estimate, axes = otshift.estimate_priors(A, B), pyplot.subplots(2, 3)[1].ravel()
    plots = (distance.plot_class_costs, distance.plot_class_flow, shift.plot_class_flow)
    plots += (shift.plot_shares, estimate.plot_priors, distance.plot_plan)
    assert all(plot(ax=ax) is ax for plot, ax in zip(plots, axes, strict=True))
    for ax, table in zip(
        axes, (distance.class_costs, distance.class_flow, shift.class_flow), strict=False
    ):
        np.testing.assert_array_equal(ax.images[0].get_array(), table.values)
    assert [bar.get_width() for bar in axes[3].patches] == pytest.approx(np.ravel(shift.shares))
    np.testing.assert_allclose(
        np.array(axes[4].collections[0].get_segments())[..., 0], estimate.interval
    )
    assert len(axes[5].collections[0].get_segments()) == distance.plan.nnz
    assert len(pyplot.get_fignums()) == 1


@pytest.mark.parametrize("columns", [1, 2])
@pytest.mark.parametrize("reg", [None, 1e-3])
def test_the_plan_joins_rows_to_where_they_move(columns, reg):
    x = np.repeat(np.arange(20.0)[:, None], columns, 1)
    result = otshift.solve_otdd(x, x[::-1] + 0.25, label_weight=0, reg=reg)
    segments = np.array(result.plot_plan(arcs=9).collections[0].get_segments())
    np.testing.assert_allclose(np.diff(segments[..., 0]), np.full((9, 1), 0.25))
    with pytest.raises(ValueError, match="no such table"):
        result.plot_class_costs()


@pytest.mark.parametrize("own_axes", [False, True])
def test_a_hundred_long_names_do_not_overlap(own_axes):
    names = np.array(
        [f"a very long name of a class, which goes on and on: {k}" for k in range(100)]
    )
    a, b = ((x, names[y]) for x, y in (blobs(0, 300, classes=100), blobs(1, 250, classes=100)))
    for plot in (
        otshift.solve_otdd(a, b, "means").plot_class_costs,
        otshift.solve_label_shift(a, b).plot_shares,
    ):
        ax = plot(pyplot.subplots()[1] if own_axes else None)
        ax.figure.canvas.draw()
        labels = ax.get_yticklabels()
        assert (
            len({label.get_text() for label in labels}) == len(labels) >= (20 if own_axes else 100)
        )
        boxes = [label.get_window_extent() for label in labels]
        assert all(below.y1 <= above.y0 + 1 for above, below in pairwise(boxes))
        assert own_axes or min(box.x0 for box in boxes) >= 0
