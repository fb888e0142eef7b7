"""What an optimisation has found."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from mfcd.cbo.evidence import Trial
from mfcd.cbo.problem import Problem, Setting, Shown

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLUMNS = ["id", "intervention", "state", "measured", "cost", "spent"]


@dataclass(frozen=True, eq=False)
class Result:
    """The best `intervention` that was tried, which is empty if doing nothing is best.

    `value` and `std` describe the posterior of the target's mean under it, so a lucky reading does
    not decide. They are NaN while there is neither a result nor an observation. `history` has a row
    for each experiment, in the order that they finished.
    """

    target: str
    intervention: Shown
    value: float
    std: float
    spent: float
    history: pd.DataFrame = field(repr=False)

    def plot(self, ax: Axes | None = None) -> Axes:
        """The best value against cost, with each experiment's own reading."""
        from mfcd.report import style

        ax = style.axes_or_new(ax, 5.5, 3.6)
        spent = self.history["spent"]
        ax.plot(spent, self.history["measured"], ".", color=style.MUTED, label="measured")
        ax.step(spent, self.history["best_value"], where="post", color=style.BLUE, label="best")
        ax.set_xlabel("cost")
        ax.set_ylabel(self.target, **style.VERBATIM)
        ax.grid(axis="y", color=style.RULE)
        ax.spines[["top", "right"]].set_visible(False)
        ax.legend(frameon=False)
        return ax


def history(
    finished: Iterable[Trial], bests: Mapping[int, tuple[Setting, float]], problem: Problem
) -> pd.DataFrame:
    rows, spent = [], 0.0
    best: tuple[Setting, float] = {}, np.nan
    for trial in finished:
        spent += trial.cost
        best = bests.get(trial.id, best)
        measured = np.mean(trial.readings) if len(trial.readings) else np.nan
        setting, leader = problem.shown(trial.intervention), problem.shown(best[0])
        rows.append((trial.id, setting, trial.state, measured, trial.cost, spent, leader, best[1]))
    return pd.DataFrame(rows, columns=[*_COLUMNS, "best_intervention", "best_value"])
