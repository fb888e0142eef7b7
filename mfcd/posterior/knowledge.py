"""What is known about the graph before any data."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np

from mfcd.core.errors import InputError, position
from mfcd.core.graphs import find_cycle

Edge = tuple[str, str]


@dataclass(frozen=True, eq=False)
class Knowledge:
    """Constraints and prior probabilities on edges; [i, j] is i → j."""

    required: np.ndarray  # (d, d) bool, acyclic
    forbidden: np.ndarray  # (d, d) bool, with the diagonal
    probability: np.ndarray  # (d, d) strictly between 0 and 1; NaN where the default applies

    @staticmethod
    def build(
        variables: Sequence[str],
        required: Iterable[Edge] = (),
        forbidden: Iterable[Edge] = (),
        tiers: Iterable[Iterable[str]] = (),
        edge_priors: Mapping[Edge, float] | None = None,
    ) -> "Knowledge":
        """Check the user's statements against each other. No edge may lead to an earlier tier."""
        d = len(variables)
        must, never = np.zeros((d, d), bool), _against_tiers(variables, tiers)
        probability = np.full((d, d), np.nan)
        for edge in required:
            must[_locate(edge, "required", variables)] = True
        for edge in forbidden:
            never[_locate(edge, "forbidden", variables)] = True
        for edge, chance in (edge_priors or {}).items():
            if not isinstance(chance, Real) or not 0 <= float(chance) <= 1:
                raise InputError(f"edge_priors: {edge!r} needs a probability, not {chance!r}")
            at = _locate(edge, "edge_priors", variables)
            must[at] |= chance == 1
            never[at] |= chance == 0
            probability[at] = chance if 0 < float(chance) < 1 else np.nan

        if cycle := find_cycle((variables[i], variables[j]) for i, j in np.argwhere(must)):
            raise InputError(f"the required edges form a cycle: {cycle}")
        for i, j in np.argwhere(must & never):
            raise InputError(
                f"the edge {variables[i]} → {variables[j]} is required, but it is also forbidden "
                "or leads to an earlier tier"
            )
        return Knowledge(must, never | np.eye(d, dtype=bool), probability)

    def without_causes(self, treatments: np.ndarray, variables: Sequence[str]) -> "Knowledge":
        """The same, with no edge into the variables of a mask."""
        stated = self.required | ~np.isnan(self.probability)
        for i, j in np.argwhere(stated & treatments):
            raise InputError(
                f"{variables[j]!r} is a treatment, which has no causes, so there can be no edge "
                f"{variables[i]} → {variables[j]}"
            )
        return Knowledge(self.required, self.forbidden | treatments, self.probability)

    def take(self, variables: np.ndarray) -> "Knowledge":
        """What is known of the variables at these positions."""
        pairs = np.ix_(variables, variables)
        return Knowledge(self.required[pairs], self.forbidden[pairs], self.probability[pairs])


def _locate(edge: Edge, option: str, variables: Sequence[str]) -> tuple[int, int]:
    if not isinstance(edge, tuple | list | np.ndarray) or len(edge) != 2:
        raise InputError(f"{option}: an edge is a pair (cause, effect), not {edge!r}")
    cause, effect = (position(f"variable in {option}:", name, variables) for name in edge)
    return cause, effect


def _against_tiers(variables: Sequence[str], tiers: Iterable[Iterable[str]]) -> np.ndarray:
    """The edges that lead from a later tier to an earlier one. Unlisted variables are free."""
    rank = np.full(len(variables), np.nan)
    for number, tier in enumerate(tiers):
        if isinstance(tier, str):
            raise InputError(f"tiers: each tier is a list of variables, not the text {tier!r}")
        for name in tier:
            index = position("variable in tiers:", name, variables)
            if not np.isnan(rank[index]):
                raise InputError(f"tiers: {name!r} is listed twice")
            rank[index] = number
    return rank[:, None] > rank[None, :]
