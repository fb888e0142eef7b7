"""What the batch planner needs of an estimate of information."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from mfcd.design.space import Experiment
from mfcd.kernels import Designs, Particles

# Nats that are not worth an experiment. They would move an even chance by 0.07, typically.
NEGLIGIBLE = 0.01


class Gain(Protocol):
    """The information that one more experiment adds to those already planned."""

    @property
    def remaining(self) -> float:
        """The nats that no further experiments can exceed."""

    def __call__(self, variables: np.ndarray, values: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """(C,) nats. `variables` is (C,), or (C, K) padded with -1; `values` are the user's."""

    def condition(self, experiments: Sequence[Experiment]) -> None:
        """From now on, measure gains beyond exactly these experiments."""

    def add(self, experiment: Experiment, gain: float) -> None:
        """Condition on one more experiment, whose gain has just been estimated."""


def padded(experiments: Sequence[Experiment]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Experiments as the arguments of a `Gain`."""
    shape = len(experiments), max(1, *(len(each.variables) for each in experiments))
    variables, values = np.full(shape, -1), np.ones(shape)
    for row, each in enumerate(experiments):
        variables[row, : len(each.variables)] = each.variables
        values[row, : len(each.values)] = each.values
    return variables, values, np.array([each.level for each in experiments])


def designs_of(
    particles: Particles, variables: np.ndarray, values: np.ndarray, levels: np.ndarray
) -> Designs:
    """The arguments of a `Gain` as the kernels take them."""
    variables, values = variables.reshape(len(levels), -1), values.reshape(len(levels), -1)
    return Designs(variables, particles._scaling.to_model(values, variables), levels)
