"""Posteriors over causal graphs. Internal: users reach them through `mfcd.fit` and `Study`."""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from mfcd.core.dataset import Dataset
from mfcd.core.errors import InputError, position
from mfcd.core.imports import is_reference
from mfcd.core.memory import enough_memory
from mfcd.posterior.base import Posterior, State
from mfcd.posterior.knowledge import Knowledge
from mfcd.posterior.treated import has_columns, treated

if TYPE_CHECKING:
    from mfcd.posterior.own import Draws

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

    def fit(inner: Dataset, known: Knowledge, _: np.ndarray) -> Posterior:
        start = warm if warm and has_columns(warm, inner) else None
        return module.infer(inner, known, seed, start, **options)

    with enough_memory("fitting", data.values.size):
        if not data.treatments.any():
            return module.infer(data, knowledge, seed, warm, **options)
        return treated(data, knowledge, fit, warn=True)


def from_draws(data: Dataset, knowledge: Knowledge, seed: int, draws: "Draws") -> Posterior:
    """The posterior that the user's function gave."""
    from mfcd.posterior import own

    def fit(inner: Dataset, known: Knowledge, variables: np.ndarray) -> Posterior:
        return own.infer(inner, known, seed, draws.among(variables))

    if data.treatments.any() and draws.particles:
        raise InputError("with treatments, a method of your own must return graphs, not Particles")
    with enough_memory("fitting", data.values.size):
        if not data.treatments.any():
            return own.infer(data, knowledge, seed, draws)
        return treated(data, knowledge, fit, warn=True)


def restore(data: Dataset, knowledge: Knowledge, method: str, state: State) -> Posterior:
    """The posterior whose `state()` was `state`, given the data that it was fitted to."""
    rebuild = _module(method).restore
    if not data.treatments.any():
        return rebuild(data, knowledge, state)
    return treated(data, knowledge, lambda inner, known, _: rebuild(inner, known, state), False)


def readable(method: str, state: State) -> bool:
    """Whether the method can restore `state`, or start from it: whether it is of its `VERSION`."""
    return np.ravel(state.get("version", 0)).tolist() == [_module(method).VERSION]


def _module(method: str) -> ModuleType:
    if is_reference(method):
        return import_module("mfcd.posterior.own")
    return import_module(f"mfcd.posterior.{METHODS[position('method', method, METHODS)]}")
