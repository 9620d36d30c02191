"""The summary as HTML: one self-contained page, or a short form for a notebook."""

from __future__ import annotations

import warnings
from functools import cache
from io import StringIO
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from . import text, words
from .curves import Curves
from .scores import JsonDict

if TYPE_CHECKING:
    from .charts import Chart

WIDE, HALF = (10.0, 2.9), (4.85, 2.9)
"""Chart sizes in inches, chosen so that text is equally large in all charts on the page."""


def page(curves: Curves, summary: JsonDict) -> str:
    from .charts import charts

    drawn = [(chart, _svg(chart)) for chart in charts(curves, summary)]
    extremes = curves.extreme_series() if summary["series"] else None
    return _render("page.html", summary=summary, charts=drawn, extremes=extremes, most_labels=None)


def notebook_display(summary: JsonDict) -> str:
    return _render("notebook.html", summary=summary, most_labels=text.MOST_LABELS)


def _render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values, text=text, words=words)


@cache
def _environment() -> Environment:
    return Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: words.printable(value) if type(value) is str else value,
    )


def _svg(chart: Chart) -> Markup:
    """Draw a chart as SVG. Matplotlib escapes its text, so the result is safe in the page."""
    from matplotlib import style
    from matplotlib.figure import Figure

    from .charts import STYLE

    drawing, anonymous = StringIO(), dict.fromkeys(("Creator", "Date", "Format", "Type"))
    with style.context(["default", STYLE]), warnings.catch_warnings():
        # The browser draws the text, in its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        figure = Figure(figsize=WIDE if chart.is_wide else HALF, layout="constrained")
        chart.draw(figure.subplots())
        figure.savefig(drawing, format="svg", metadata=anonymous, transparent=True)
    svg = drawing.getvalue()
    return Markup(svg[svg.index("<svg") :])
