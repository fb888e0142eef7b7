"""Posteriors over causal graphs. Internal: users reach them through `mfcd.fit` and `Study`."""

from importlib import import_module
from types import ModuleType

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


def _module(method: str) -> ModuleType:
    return import_module(f"mfcd.posterior.{METHODS[position('method', method, METHODS)]}")
