"""The HTML report: one file, with no script and nothing to fetch."""

import io
import warnings
from base64 import b64encode
from collections.abc import Callable
from importlib.resources import files
from typing import Any

import jinja2
import matplotlib
from matplotlib.figure import Figure

from otshift import __version__
from otshift.display import charts
from otshift.display.summary import printable, proved
from otshift.report.findings import Comparison, Findings, Priors, described
from otshift.shift.result import SETTINGS


def page(findings: Findings) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"percent": "{:.1%}".format, "shown": lambda name: printable(str(name))}
    environment.globals |= {"described": described, "proved": proved, "zip": zip}
    template = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    context: dict[str, Any] = {"otdd": None, "shift": None, "estimate": None, **vars(findings)}
    return template.render(
        context, pictures=_pictures(findings), version=__version__, meanings=SETTINGS
    )


def _pictures(findings: Findings) -> dict[str, str]:
    pictures = {}
    if isinstance(findings, Priors):
        estimate = findings.estimate
        pictures["priors"] = _picture(estimate.plot_priors, charts.rows_size(estimate.classes))
    if isinstance(findings, Comparison):
        otdd, shift = findings.otdd, findings.shift
        pictures["plan"] = _picture(otdd.plot_plan, charts.MOVES_SIZE)
        for name in ("class_flow", "class_costs"):
            if (table := getattr(otdd, name)) is not None:
                size = charts.heat_map_size((table.index, table.columns))
                pictures[name] = _picture(getattr(otdd, f"plot_{name}"), size)
        if shift is not None:
            pictures["shares"] = _picture(shift.plot_shares, charts.rows_size(shift.classes))
    return pictures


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
