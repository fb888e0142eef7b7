"""Posteriors over causal graphs. Internal: users reach them through `mfcd.fit` and `Study`."""

from functools import partial
from importlib import import_module
from types import ModuleType

import numpy as np

from mfcd.core.dataset import Dataset
from mfcd.core.errors import position
from mfcd.core.memory import enough_memory
from mfcd.posterior.base import Posterior, State
from mfcd.posterior.knowledge import Knowledge
from mfcd.posterior.treated import has_columns, treated

METHODS = ("collapsed", "licence")


def infer(
    data: Dataset,
    knowledge: Knowledge,
    method: str = "collapsed",
    seed: int = 0,
    warm: State | None = None,
    **options: object,
) -> Posterior:
    """Fit a posterior. `warm` is the state of an earlier fit to the same variables."""
    module = _module(method)

    def fit(inner: Dataset, known: Knowledge) -> Posterior:
        start = warm if warm and has_columns(warm, inner) else None
        return module.infer(inner, known, seed, start, **options)

    with enough_memory("fitting", data.values.size):
        if not data.treatments.any():
            return module.infer(data, knowledge, seed, warm, **options)
        return treated(data, knowledge, fit, warn=True)


def restore(data: Dataset, knowledge: Knowledge, method: str, state: State) -> Posterior:
    """The posterior whose `state()` was `state`, given the data that it was fitted to."""
    rebuild = partial(_module(method).restore, state=state)
    if not data.treatments.any():
        return rebuild(data, knowledge)
    return treated(data, knowledge, rebuild, warn=False)


def readable(method: str, state: State) -> bool:
    """Whether the method can restore `state`, or start from it: whether it is of its `VERSION`."""
    return np.ravel(state.get("version", 0)).tolist() == [_module(method).VERSION]


def _module(method: str) -> ModuleType:
    return import_module(f"mfcd.posterior.{METHODS[position('method', method, METHODS)]}")
