"""Posteriors over causal graphs. Internal: users reach them through `mfcd.fit` and `Study`."""

from importlib import import_module
from types import ModuleType

import numpy as np

from mfcd.core.dataset import Dataset
from mfcd.core.errors import position
from mfcd.posterior.base import Posterior, State
from mfcd.posterior.knowledge import Knowledge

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
    return _module(method).infer(data, knowledge, seed, warm, **options)


def restore(data: Dataset, knowledge: Knowledge, method: str, state: State) -> Posterior:
    """The posterior whose `state()` was `state`, given the data that it was fitted to."""
    return _module(method).restore(data, knowledge, state)


def readable(method: str, state: State) -> bool:
    """Whether the method can restore `state`, or start from it: whether it is of its `VERSION`."""
    return np.ravel(state.get("version", 0)).tolist() == [_module(method).VERSION]


def _module(method: str) -> ModuleType:
    return import_module(f"mfcd.posterior.{METHODS[position('method', method, METHODS)]}")
