"""The HTML report: one file, with no script and nothing to fetch."""

import io
import warnings
from base64 import b64encode
from collections.abc import Callable
from typing import Any

import jinja2
import matplotlib
from matplotlib.figure import Figure

from otshift import __version__
from otshift.display import charts
from otshift.display.summary import printable, proved
from otshift.report.findings import AllPairs, Comparison, Findings, Priors, Ranked, described
from otshift.shift.result import SETTINGS


def page(findings: Findings) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": "{:.1%}".format, "shown": lambda name: printable(str(name))}
    environment.globals |= {"described": described, "proved": proved, "zip": zip}
    pictures = {key: _picture(*chart) for key, chart in _charts(findings).items()}
    return environment.get_template(f"{findings.command}.html").render(
        vars(findings), pictures=pictures, version=__version__, meanings=SETTINGS
    )


def _charts(findings: Findings) -> dict[str, tuple[Callable[[Any], Any], tuple[float, float]]]:
    """Return how to draw each picture, and its size."""
    if isinstance(findings, Priors):
        estimate = findings.estimate
        return {"priors": (estimate.plot_priors, charts.rows_size(estimate.classes))}
    if isinstance(findings, Ranked):
        return {"ranking": (findings.ranking.plot, charts.rows_size(findings.ranking.names))}
    if isinstance(findings, AllPairs):
        names = findings.matrix.names
        return {"matrix": (findings.matrix.plot, charts.heat_map_size((names, names)))}
    assert isinstance(findings, Comparison)
    otdd, shift, test = findings.otdd, findings.shift, findings.test
    found: dict[str, Any] = {"plan": (otdd.plot_plan, charts.MOVES_SIZE)}
    for key in ("class_flow", "class_costs"):
        if (table := getattr(otdd, key)) is not None:
            size = charts.heat_map_size((table.index, table.columns))
            found[key] = getattr(otdd, f"plot_{key}"), size
    found |= {} if test is None else {"null": (test.plot, charts.NULL_SIZE)}
    if shift is not None:
        found["shares"] = shift.plot_shares, charts.rows_size(shift.classes)
    return found


def _picture(draw: Callable[[Any], Any], size: tuple[float, float]) -> str:
    """Return an SVG as a data address. The browser draws its text, so every script has a font."""
    figure, svg = Figure(size, layout="constrained"), io.BytesIO()
    with (
        matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "otshift"}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        draw(figure.add_subplot())
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Date", "Creator")))
    return "data:image/svg+xml;base64," + b64encode(svg.getvalue()).decode()
