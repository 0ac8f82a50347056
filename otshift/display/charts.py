"""The charts behind the results' `plot` methods. Users' names are never read as formulas."""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter, ScalarFormatter

from otshift.arrays import Floats, Integers
from otshift.display.summary import shortened

Axes = Any
Names = Sequence[Hashable]

FIRST, SECOND = "#0072b2", "#e69f00"  # Apart for colour-blind eyes too.
ROW_INCHES = 0.16
MOST_ROWS = 100
SMALLEST_FONT, LARGEST_FONT = 6, 10
MOVES_SIZE, NULL_SIZE = (8, 5.5), (8, 3)


def heat_map(
    values: Floats,
    names: tuple[Names, Names],
    sides: tuple[str, str],
    title: str,
    unit: str,
    ax: Axes,
) -> Axes:
    """`unit` is "%" for shares."""
    ax = ax or _new_axes(*heat_map_size(names))
    image = ax.imshow(values, cmap="Blues", vmin=0, aspect="auto", interpolation="none")
    bar = ax.figure.colorbar(image, ax=ax, aspect=30, pad=0.02)
    if unit == "%":
        bar.ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set_title(title)
    ax.set_ylabel(shortened(sides[0], 60), parse_math=False)
    ax.set_xlabel(shortened(sides[1], 60), parse_math=False)
    width, height = _points(ax)
    _name_ticks(ax.yaxis, names[0], height)
    upright = max(len(shortened(name)) for name in names[1]) * 7 < width / len(names[1])
    _name_ticks(ax.xaxis, names[1], width, rotation=0 if upright else 90)
    if width / values.shape[1] > 28 and height / values.shape[0] > 14:
        for (i, j), value in np.ndenumerate(values):
            digits = ".1%" if unit == "%" else ".0f" if 1e3 <= value < 1e5 else ".3g"
            text = format(value, digits)
            colour = "white" if value > 0.6 * values.max() else "black"
            if unit != "%" or value >= 5e-4:
                ax.text(j, i, text, ha="center", va="center", color=colour, fontsize=7)
    return ax


def heat_map_size(names: tuple[Names, Names]) -> tuple[float, float]:
    rows, columns = (min(max(0.45 * min(len(side), 11), 0.12 * len(side), 2), 12) for side in names)
    left, below = (_margin(side) for side in names)
    return columns + left + 1.5, rows + below + 0.7


def share_bars(
    shares: tuple[Floats, Floats], names: Names, sides: tuple[str, str], ax: Axes
) -> Axes:
    ax, shown = _class_rows(ax, names, np.abs(shares[0] - shares[1]), "Share of each class")
    places = np.arange(len(shown))
    bars = [
        ax.barh(places + offset, side[shown], 0.4, color=colour)
        for side, offset, colour in zip(shares, (-0.2, 0.2), (FIRST, SECOND), strict=True)
    ]
    _legend(ax, bars, sides)
    return ax


def share_intervals(before: Floats, after: Floats, ends: Floats, names: Names, ax: Axes) -> Axes:
    ax, shown = _class_rows(ax, names, np.abs(after - before), "Estimated share of each class")
    places = np.arange(len(shown))
    interval = ax.hlines(places, *ends[shown].T, color=SECOND, linewidth=2)
    [target] = ax.plot(after[shown], places, "o", color=SECOND, markersize=6, clip_on=False)
    [source] = ax.plot(before[shown], places, "|", color=FIRST, markersize=9, markeredgewidth=2)
    ax.set_xlim(left=0)
    _legend(ax, [source, target, interval], ["source", "target", "95% interval"])
    return ax


def ranked_bars(values: Floats, names: Names, title: str, ax: Axes) -> Axes:
    ax, shown = _class_rows(ax, names, -values, title, "are nearest")
    ax.barh(np.arange(len(shown)), values[shown], 0.7, color=FIRST)
    ax.xaxis.set_major_formatter(ScalarFormatter())
    return ax


def against_null(null: Floats, statistic: float, unit: str, ax: Axes) -> Axes:
    ax = ax or _new_axes(*NULL_SIZE)
    low, high = min(null.min(), statistic), max(null.max(), statistic)
    margin = max((high - low) / 20, high * 1e-3) or 1
    bars = ax.hist(null, np.linspace(low - margin, high + margin, 61), color=FIRST)[2]
    line = ax.axvline(statistic, color=SECOND, linewidth=2)
    _legend(ax, [bars[0], line], ["random splits", "these two datasets"])
    ax.set(title="Against two samples of one population", xlabel=unit, ylabel="splits")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def rows_size(names: Names) -> tuple[float, float]:
    count = min(len(names), MOST_ROWS)
    return 5.5 + _margin(names), 1.5 + max(0.3 * min(count, 12), ROW_INCHES * count)


def moves(
    ends: tuple[Floats, Floats], labels: tuple[Names, Names], sides: tuple[str, str], ax: Axes
) -> Axes:
    """Draw each row of `ends[0]` joined to that of `ends[1]`, on their two principal components."""
    from sklearn.utils.extmath import randomized_svd

    ax = ax or _new_axes(*MOVES_SIZE)
    points = np.concatenate(ends).astype(np.float64)
    if projected := points.shape[1] > 2:
        points -= points.mean(axis=0)
        points = points @ randomized_svd(points, 2, random_state=0)[2].T
    else:  # One feature is drawn with a line for each side.
        points = np.column_stack([points, np.repeat([1, 0], len(ends[0]))])[:, :2]
    starts, stops = np.split(points, 2)
    ax.add_collection(
        LineCollection(list(np.stack([starts, stops], 1)), colors="0.75", linewidths=0.5)
    )
    classes = list(dict.fromkeys(sorted([*labels[0], *labels[1]], key=str)))
    palette = (
        dict(zip(classes, colormaps["tab10"](range(10)), strict=False))
        if 1 < len(classes) <= 10
        else {}
    )
    keys = []
    for side, names, marker, plain in zip(
        (starts, stops), labels, "ox", (FIRST, SECOND), strict=True
    ):
        colours = [palette[name] for name in names] if palette else plain
        ax.scatter(*side.T, s=14, c=colours, marker=marker, linewidths=1, zorder=2)
        keys.append(Line2D([], [], color="0.3" if palette else plain, marker=marker, linestyle=""))
    keys += [Line2D([], [], color=colour, marker="s", linestyle="") for colour in palette.values()]
    _legend(ax, keys, [*sides, *palette])
    ax.set_title("Where rows move")
    if projected:
        ax.set(xlabel="first principal component", ylabel="second principal component")
    return ax


def _new_axes(width: float, height: float) -> Axes:
    from matplotlib import pyplot

    return pyplot.subplots(figsize=(width, height), layout="constrained")[1]


def _class_rows(
    ax: Axes, names: Names, changes: Floats, title: str, why: str = "changed most"
) -> tuple[Axes, Integers]:
    """Give each class a row or, if they cannot all be read, those that changed most."""
    most = (
        MOST_ROWS
        if ax is None
        else min(MOST_ROWS, max(int(_points(ax)[1] / SMALLEST_FONT / 1.2), 2))
    )
    ax = ax or _new_axes(*rows_size(names))
    shown = np.sort(np.argsort(-changes, kind="stable")[:most])
    some = f"\n(the {most} of {len(names):,} that {why})" if len(names) > most else ""
    ax.set_title(title + some)
    ax.set_ylim(len(shown) - 0.5, -0.5)
    _name_ticks(ax.yaxis, [names[k] for k in shown], _points(ax)[1])
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(axis="x", color="0.9")
    ax.set_axisbelow(True)
    ax.spines[["top", "right"]].set_visible(False)
    return ax, shown


def _name_ticks(axis: Any, names: Names, points: float, rotation: int = 0) -> None:
    """Name as many classes as fit at a size that can be read."""
    room = points / len(names) / 1.2
    step = math.ceil(SMALLEST_FONT / room - 1e-9)
    size = min(max(room, SMALLEST_FONT), LARGEST_FONT)
    labels = [shortened(name) for name in names[::step]]
    axis.set_ticks(
        range(0, len(names), step), labels, fontsize=size, rotation=rotation, parse_math=False
    )


def _legend(ax: Axes, keys: list[Any], names: Names) -> None:
    """The names are set afterwards, since matplotlib hides any that start with an underscore."""
    legend = ax.legend(
        keys,
        ["key"] * len(keys),
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        fontsize=9,
    )
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=shortened(name, 24), parse_math=False)


def _points(ax: Axes) -> tuple[float, float]:
    box, (width, height) = ax.get_position(), ax.figure.bbox.size * 72 / ax.figure.dpi
    return box.width * width, box.height * height


def _margin(names: Names) -> float:
    """Return the inches that the longest name takes up."""
    return 0.5 + 0.07 * max(len(shortened(name)) for name in names)
