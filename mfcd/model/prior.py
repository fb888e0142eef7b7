"""The prior over graphs. Stated odds are kept, and the other edges share one unknown density."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mfcd._native import sampler
from mfcd.posterior.knowledge import Knowledge


@dataclass(frozen=True, eq=False)
class GraphPrior:
    log_odds: (
        np.ndarray
    )  # (cause, effect): −inf forbids an edge, inf requires it, NaN leaves it open
    # The open edges that a search expects, which sets their odds there. A chain is exact anyway.
    expected: int = 0
    caution: float = 0  # further nats that a search charges for each open edge

    @cached_property
    def native(self) -> sampler.EdgePrior:
        return sampler.EdgePrior(self.log_odds.T, self.reference - self.caution)

    @property
    def reference(self) -> float:
        """The log odds of an open edge in a search."""
        d = len(self.log_odds)
        odds = (self.expected + 2) / max(self.pairs - self.expected - 1 + d, 1) / 2
        return float(np.log(odds if self.expected else 1 / d))

    @cached_property
    def pairs(self) -> int:
        """The pairs that an open edge may join."""
        is_open = np.isnan(self.log_odds)
        return int(np.triu(is_open | is_open.T, 1).sum())

    @property
    def log_empty(self) -> float:
        """The log probability of no open edge, to which graphs' scores are relative."""
        d = len(self.log_odds)
        return float(np.log(d * (d + 1) / ((self.pairs + d) * (self.pairs + d + 1))))

    def open_edges(self, graph: list[list[int]]) -> int:
        return int(sum(np.isnan(self.log_odds[some, v]).sum() for v, some in enumerate(graph)))

    def expecting(self, graph: list[list[int]]) -> "GraphPrior":
        """This prior, with searches set for graphs about as dense as one."""
        edges = self.open_edges(graph)
        close = self.expected and abs(np.log((edges + 2) / (self.expected + 2))) < 0.5
        return self if close else replace(self, expected=max(edges, 1))


def graph_prior(knowledge: Knowledge, barred: np.ndarray) -> GraphPrior:
    """Only a requirement overrules `barred`."""
    forbidden = knowledge.forbidden | barred | np.eye(len(barred), dtype=bool)
    stated = np.nan_to_num(knowledge.probability)
    has_prior = stated > 0
    # A pair is in one of three states. What was stated is kept, and the rest is shared as usual.
    usual = np.where(has_prior | forbidden, 0, 1 / len(stated))
    none = np.maximum(1 - stated - stated.T, 1e-6) / (1 + usual + usual.T)
    odds = np.log(np.where(has_prior, stated / none, np.nan))
    beside_stated = ~has_prior & has_prior.T
    odds[beside_stated] = -np.log(len(stated))
    odds[forbidden | knowledge.required.T] = -np.inf
    odds[knowledge.required] = np.inf
    return GraphPrior(odds)
