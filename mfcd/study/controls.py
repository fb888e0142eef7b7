"""Untreated controls, which tell a new batch's drift from the effects of its experiments."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np
from scipy import stats

from mfcd.core.dataset import Dataset
from mfcd.design import Pick, Plan
from mfcd.design.space import ROUNDING

DRIFT_LEVEL = 0.01  # the chance of seeing drift where there is none


def with_controls(
    plan: Plan, wanted: bool | int, data: Dataset, budget: float, n: int | None
) -> Plan:
    """The plan with controls at its commonest fidelity, in place of as few last picks as need be.

    If `wanted` is True, k experiments get √k controls, which gives their differences from the
    controls the least variance for the cost. That is rounded down where it saves an experiment.
    A plan that has room for no control stays as it is.
    """
    for kept in range(len(plan.picks), 0, -1):
        picks = plan.picks[:kept]
        level = Counter(pick.level for pick in picks).most_common(1)[0][0]
        control = Pick((), (), level, data.fidelities[level].cost, math.nan, ())
        for count in (round(math.sqrt(kept)), math.isqrt(kept)) if wanted is True else (wanted,):
            whole = (*picks, *[control] * count)
            cost = math.fsum(pick.cost for pick in whole)
            if cost <= budget * (1 + ROUNDING) and len(whole) <= (n or len(whole)):
                checks = max(plan.checks - len(plan.picks) + kept, 0)
                return replace(plan, picks=whole, checks=checks)
    return plan


def why_needed(plan: Plan, data: Dataset) -> str | None:
    """The reason, if there is one, not to run this plan without controls."""
    if drifts(data):
        return "batches drift, and this plan has no untreated controls to measure that by"
    if data.batch.any() and len({(pick.variables, pick.values) for pick in plan.picks}) == 1:
        return (
            "this plan has only one setting, so in a batch of its own its effects would pass for "
            "the batch's offsets, unless there are untreated controls"
        )
    return None


def drifts(data: Dataset) -> bool:
    """Whether some variable's untreated rows differ between batches, by a rank test."""
    level = np.bincount(data.level[~data.disturbed], minlength=1).argmax()
    rows = ~data.disturbed & (data.level == level)
    batch, chances = data.batch[rows], []
    for column in data.values[rows].T if batch.any() else ():
        read = ~np.isnan(column)
        groups = [column[read & (batch == each)] for each in np.unique(batch[read])]
        if len(groups) > 1 and np.ptp(column[read]) > 0:
            chances.append(stats.kruskal(*groups).pvalue)
    return min(chances, default=1) * max(len(chances), 1) < DRIFT_LEVEL
