"""What the plots have in common."""

from typing import Any

from matplotlib.axes import Axes

from mfcd.core.errors import InputError

INK = "#1f2937"
MUTED = "#64748b"
RULE = "#e2e8f0"
# Blue, orange and purple stay distinct under the common kinds of colour blindness.
BLUE = "#1d5c96"
PALE_BLUE = "#eaf2fb"
ORANGE = "#c96a04"
PURPLE = "#b0308c"

# For a user's names: matplotlib would otherwise read `$x$` as mathematics.
VERBATIM: dict[str, Any] = {"parse_math": False, "usetex": False}

THINNEST, THICKEST = 0.4, 3.2  # points, for a strength of 0, and of 1 or more


def line_width(strength: float) -> float:
    return THINNEST + (THICKEST - THINNEST) * min(abs(strength), 1)


def axes_or_new(ax: Axes | None, width: float, height: float) -> Axes:
    """`ax`, or the axes of a new pyplot figure of this size in inches."""
    if isinstance(ax, Axes):
        return ax
    if ax is not None:
        raise InputError(f"ax must be matplotlib axes, not {type(ax).__name__}")
    import matplotlib.pyplot as plt  # chooses a backend, which a report does not need

    return plt.subplots(figsize=(width, height), layout="constrained")[1]
