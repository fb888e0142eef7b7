"""One request for a plan, with what all strategies derive from it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mfcd.design.edges import OpenEdges
from mfcd.design.greedy import Arms
from mfcd.design.local import LocalGain
from mfcd.design.question import Question
from mfcd.design.space import Experiment, Space
from mfcd.posterior.base import Posterior


@dataclass(frozen=True, eq=False)
class Problem:
    """Arrays have a row for each of the space's V variables."""

    posterior: Posterior
    space: Space
    pending: tuple[Experiment, ...]
    question: Question
    seed: int
    backend: str

    @cached_property
    def variables(self) -> np.ndarray:
        return np.array(self.space.variables)

    @cached_property
    def values(self) -> np.ndarray:
        """(V, G) allowed values, in the user's units."""
        return self.space.grid(self.posterior.scaling)

    @cached_property
    def model_values(self) -> np.ndarray:
        """The same on the model's scale."""
        return self.posterior.scaling.to_model(self.values, self.variables[:, None])

    @cached_property
    def unordered(self) -> np.ndarray:
        """(V,) bool: the variables whose values are categories."""
        return self.posterior.kinds.to_numpy()[self.variables] == "categorical"

    @cached_property
    def edges(self) -> OpenEdges:
        return OpenEdges(self.posterior.edge_probabilities().to_numpy())

    @cached_property
    def arms(self) -> Arms:
        levels = self.space.cost.shape[1]
        return Arms(self.variables, self.values, self.model_values, levels, self.unordered)

    @cached_property
    def useful_arms(self) -> Arms:
        """Straight mechanisms differ most at the ends of a range, so only those need a score."""
        if self.gain.curved or self.unordered.any():
            return self.arms
        ends = [0, -1]
        return replace(self.arms, values=self.values[:, ends], positions=self.model_values[:, ends])

    @cached_property
    def gain(self) -> LocalGain:
        return LocalGain(self.posterior, self.question, self.space.repeats, self.seed, self.backend)

    @cached_property
    def random(self) -> np.random.Generator:
        """Moves on with the study, so that one seed does not give the same draws every round."""
        rows = len(self.posterior.data.values)
        return np.random.default_rng([self.seed, rows, len(self.pending)])
