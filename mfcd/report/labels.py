"""Numbers as the plots and the page write them."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mfcd.study.uncertainty import SETTLED

if TYPE_CHECKING:
    from mfcd.posterior.base import Posterior

MINUS = "\N{MINUS SIGN}"
# In percent: where a probability changes what is drawn, listed or called certain.
_BOUNDARIES = np.round([0, 100 * (1 - SETTLED), 50, 100 * SETTLED, 100], 10)


def percent(probability: float) -> str:
    """A whole percentage, or as many decimals as keep it on its side of every boundary."""
    exact = round(100 * float(probability), 10)
    decimals = 0
    while (rounded := round(exact, decimals)) != exact and rounded in _BOUNDARIES:
        decimals += 1
    return f"{exact:.{decimals}f}%"


def figure(value: Any, digits: int = 3) -> str:
    """A cell of a table: text, a number to `digits` significant digits, or a dash for nothing."""
    if isinstance(value, str) or pd.isna(value):
        return value if isinstance(value, str) and value else "–"
    whole = isinstance(value, Integral) or 10**digits - 0.5 <= abs(value) < 1e9
    return format(value, ",.0f" if whole else f",.{digits}g").replace("-", MINUS)


def estimate(mean: float, lower: float, upper: float) -> tuple[str, str]:
    """A signed change and its interval, to the decimal that gives the interval's width 2 digits."""
    decimals = 1 - int(np.floor(np.log10(upper - lower or abs(mean) or 1)))
    spec = f",.{max(decimals, 0)}f" if -7 <= decimals <= 5 else ".3g"
    change, interval = f"{mean:+{spec}}", f"{lower:z{spec}} to {upper:z{spec}}"
    return change.replace("-", MINUS), interval.replace("-", MINUS)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


@dataclass(frozen=True)
class Strength:
    """An edge's strength. Unordered categories have no up or down, so their edges have no sign."""

    value: float
    signed: bool = True

    @property
    def verb(self) -> str:
        return "changes" if not self.signed else "lowers" if self.value < 0 else "raises"

    def __str__(self) -> str:
        """Two decimals, or three where it would otherwise read as 0."""
        sign = {"raises": "+", "lowers": MINUS, "changes": ""}[self.verb]
        return f"{sign}{abs(self.value):.{3 if abs(self.value) < 0.01 else 2}f}"


def strengths(posterior: Posterior) -> dict[tuple[str, str], Strength]:
    """Those of the graph's edges. One label of a treatment may raise what another lowers."""
    unordered = {
        name
        for name, domain in zip(posterior.variables, posterior.data.domains, strict=True)
        if domain.kind == "categorical" and len(domain.levels) > 2
    }
    return {
        (cause, effect): Strength(value, unordered.isdisjoint([cause, effect]))
        for cause, effect, value in posterior.graph().edges(data="strength")
    }
