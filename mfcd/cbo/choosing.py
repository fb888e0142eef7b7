"""The sets that an optimisation explores, given one causal diagram or a sample of them."""

import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from mfcd.cbo.diagram import Diagram
from mfcd.cbo.problem import Names, Problem
from mfcd.cbo.sets import TooManySets, find_sets
from mfcd.core.errors import MfcdWarning

MAX_EXPLORED = 256  # each set has its own prior and Gaussian process
_COMFORTABLE = 32  # how many sets a narrow range may add
_PLAUSIBLE = 0.01  # the least probability of a set that is kept...
_ALWAYS_KEPT = 16  # ...unless it is among this many likeliest
_EVEN_ODDS = 0.5
_NARROW = 0.1  # the share of observations outside a range that makes it narrow


def choose_sets(
    diagrams: Mapping[Diagram, float],
    problem: Problem,
    observations: pd.DataFrame,
    kind: str | None,
    max_size: int | None,
) -> dict[Names, float]:
    """Each set with the probability that it is worth setting, given that of each diagram.

    A POMIS is sure to be best only if nothing limits the choice. So by default, minimal sets are
    used under a cap on the size, and are added where a range is narrow.
    """

    def plausible(kind: str, size: int | None, limit: int) -> dict[Names, float]:
        found: dict[Names, float] = defaultdict(float)
        for diagram, probability in diagrams.items():
            for members in find_sets(diagram, problem.target, problem.levers, kind, size, limit):
                found[tuple(sorted(members))] += probability
        ranked = sorted(found, key=lambda names: (-found[names], len(names), names))
        count = max(sum(found[names] >= _PLAUSIBLE for names in ranked), _ALWAYS_KEPT)
        if count > limit:
            raise TooManySets(kind, limit)
        return {names: min(found[names], 1.0) for names in ranked[:count]}

    if kind is not None or max_size is not None:
        return plausible("mis" if kind is None else kind, max_size, MAX_EXPLORED)
    optimal = plausible("pomis", None, MAX_EXPLORED)
    narrow = [
        name for name in sorted(set().union(*optimal)) if _narrow(problem, name, observations)
    ]
    minimal: dict[Names, float] = {}
    for size in range(len(problem.levers) + 1 if narrow else 0):
        try:
            minimal = plausible("mis", size, _COMFORTABLE)
        except TooManySets:
            warnings.warn(
                f"the range of {narrow[0]!r} is narrower than its observed values, so any minimal "
                f"set could be best; those of {size} or more variables are too many to add, unless "
                "max_size asks for them",
                MfcdWarning,
                stacklevel=2,
            )
            break
    return optimal | minimal


def with_each_of(
    unseen: Iterable[str], sets: Mapping[Names, float], max_size: int | None
) -> dict[Names, float]:
    """`sets`, and each lever of `unseen` alone unless a likely set has it. A learned graph cannot
    say whether a value that no row has would act, so that counts as even odds."""
    likely = {name for names, weight in sets.items() if weight >= _EVEN_ODDS for name in names}
    added = [] if max_size == 0 else [name for name in unseen if name not in likely]
    return {**sets, **{(name,): _EVEN_ODDS for name in added}}


def _narrow(problem: Problem, name: str, observations: pd.DataFrame) -> bool:
    lever, values = problem.levers[name], observations[name].dropna().to_numpy()
    low, high = lever.nearest(np.array([lever.low, lever.high]))
    return np.sum((values < low) | (values > high)) > _NARROW * len(values)
