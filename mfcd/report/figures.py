"""The report's plots as inline SVG, in which names stay text that the browser can search."""

import io
import warnings
from collections.abc import Callable

import matplotlib.style
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mfcd.report.drawing import Drawing


def plot_svg(
    name: str, plot: Callable[[Axes], object], width: float, height: float, *, margins: bool = True
) -> Markup:
    """What `plot` draws on axes of this size in inches, whatever the user's matplotlibrc."""
    settings = {"svg.fonttype": "none", "svg.hashsalt": name}  # ids: repeatable, yet distinct
    text = io.StringIO()
    with matplotlib.style.context(["default", settings]), warnings.catch_warnings():
        # The browser sets the text in its own fonts, so a gap in matplotlib's does not matter.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(figsize=(width, height))
        plot(figure.subplots(gridspec_kw={"left": 0, "right": 1, "bottom": 0, "top": 1}))
        figure.savefig(
            text,
            format="svg",
            transparent=True,
            bbox_inches="tight" if margins else None,
            metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]),
        )
    svg = text.getvalue()
    return Markup(svg[svg.index("<svg") :])  # matplotlib has escaped the text in it


def graph_svg(drawing: Drawing) -> Markup:
    width, height = drawing.size / 72
    return plot_svg("graph", drawing.draw, width, height, margins=False)
