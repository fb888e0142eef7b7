"""Predicted against measured changes, and the error in each condition."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mfcd.report.style import BLUE, MUTED, ORANGE, RULE, VERBATIM
from mfcd.validation.scores import Validation

COLOURS = {"model": BLUE, "no change": MUTED, "ridge": ORANGE}
MARKERS = {"model": "o", "no change": "|", "ridge": "x"}
MOST_CONDITIONS = 20
LONGEST_NAME = 30


def plot_validation(validation: Validation) -> Figure:
    """A figure of three panels, which needs no display."""
    figure = Figure(figsize=(13, 4.6), layout="constrained")
    first, second, third = figure.subplots(1, 3)
    _changes(first, validation, "model")
    _changes(second, validation, "ridge")
    _errors(third, validation)
    for ax in figure.axes:
        ax.spines[["top", "right"]].set_visible(False)
    return figure


def _changes(ax: Axes, validation: Validation, method: str) -> None:
    table, scores = validation.predictions, validation.summary.loc[method]
    own, values = table[table["method"] == method], table[["measured", "predicted"]].to_numpy()
    ends = values.min() - 0.2, values.max() + 0.2
    ax.axhline(0, color=RULE, zorder=0)
    ax.plot(ends, ends, color=MUTED, linewidth=0.8, zorder=0)
    ax.scatter(own["measured"], own["predicted"], 12, COLOURS[method], alpha=0.5, linewidths=0)
    ax.set(
        xlim=ends,
        ylim=ends,
        xlabel="measured change (standard deviations)",
        ylabel="predicted change",
        title=f"{method}: error {scores['error']:.2f}, coverage {scores['coverage']:.0%}",
    )


def _errors(ax: Axes, validation: Validation) -> None:
    errors = validation.by_condition
    shown = errors.head(MOST_CONDITIONS)[::-1]
    for method, colour in COLOURS.items():
        ax.plot(shown[method], range(len(shown)), MARKERS[method], color=colour, label=method)
    names = [n if len(n) <= LONGEST_NAME else n[: LONGEST_NAME - 1] + "…" for n in shown.index]
    ax.set_yticks(range(len(shown)), names, fontsize=8, **VERBATIM)
    ax.grid(axis="y", color=RULE)
    cut = f": the model's worst {len(shown)} of {len(errors)}" * (len(shown) < len(errors))
    ax.set(xlim=(0, None), xlabel="error (standard deviations)", title=f"conditions{cut}")
    ax.legend(fontsize=8, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
