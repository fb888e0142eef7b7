"""The report's plots as inline SVG, in which names stay text that the browser can search."""

import io
import re
import warnings
from collections.abc import Callable

import matplotlib.style
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mfcd.report.drawing import Drawing

_PART = re.compile(r'<g id="([a-z]+)\d*-([\d-]+)">')
_UNUSED_ID = re.compile(r'<g id="[\w.]+_\d+">')  # such as axes_1, which every plot has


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
    svg = _UNUSED_ID.sub("<g>", text.getvalue())
    return Markup(svg[svg.index("<svg") :])  # matplotlib has escaped the text in it


def graph_svg(drawing: Drawing) -> Markup:
    """A page may hold two drawings, so the artists' ids become attributes that need not be unique:
    the kind of `data-part`, and the variables that it is `data-of`."""
    width, height = drawing.size / 72
    svg = plot_svg(f"graph {drawing.size}", drawing.draw, width, height, margins=False)
    return Markup(_PART.sub(r'<g data-part="\1" data-of="\2">', str(svg)))
