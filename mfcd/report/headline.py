"""The answer that the report opens with. It claims nothing that a warning puts in doubt."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from mfcd.report.assumptions import Edges
from mfcd.report.labels import count
from mfcd.study.uncertainty import (
    SETTLED,
    contradicting_warnings,
    is_settled,
    open_pairs,
    says_little,
    unplaced_edges,
)

if TYPE_CHECKING:
    from mfcd.posterior.base import Posterior


@dataclass(frozen=True)
class Headline:
    answer: str
    reason: str
    settled: bool  # every pair is, and nothing speaks against that
    contradicted: bool  # by a warning


def headline(posterior: Posterior, assumed: Edges = frozenset()) -> Headline:
    """The `assumed` edges are no findings, so they are counted apart."""
    p = posterior.edge_probabilities()
    sure = int((p.to_numpy() >= SETTLED).sum()) - sum(bool(p.at[e] >= SETTLED) for e in assumed)
    doubts, warnings = len(open_pairs(posterior)), len(contradicting_warnings(posterior))
    edges = f"{_are(sure, 'edge')} at least {SETTLED:.0%} probable"
    pairs = f"{_are(doubts, 'pair')} in doubt"
    settled, little = is_settled(posterior), says_little(posterior)
    if warnings:
        answer = (
            f"{count(warnings, 'warning')} {'puts' if warnings == 1 else 'put'} this graph in doubt"
        )
        reason = f"If the model applies, {edges} and {pairs}."
    elif settled and 2 * len(assumed) == len(p) * (len(p) - 1):
        answer = "Every pair of variables has an assumed edge"
        reason = "The data had no part in the graph."
    elif settled:
        which = "that was left to the data" if assumed else "of variables"
        answer = f"Every pair {which} is settled, with {count(sure, 'edge')} among them"
        reason = f"Each pair has one answer that is at least {SETTLED:.0%} probable."
    elif sure:
        answer = f"{_are(sure, 'edge')} settled, and {pairs if doubts else 'others are missing'}"
        reason = f"An edge is a direct effect. It is settled once it is {SETTLED:.0%} probable."
    elif little or not posterior.graph().edges - assumed:
        answer = "These data say little about what causes what"
        reason = f"{edges.capitalize()}{f', and {pairs}' if doubts else ''}."
    else:
        answer = f"No edge is settled yet, and {pairs}"
        reason = f"Some variables are probably linked, but {edges} in one direction."
    if assumed:
        reason += f" {_are(len(assumed), 'edge')} assumed, and not counted as found."
    if (unplaced := unplaced_edges(posterior)) > 1:
        reason += (
            f" Pairs that each look unlinked are together expected to hide about "
            f"{count(round(unplaced), 'edge')}, which more data would locate."
        )
    return Headline(answer, reason, settled, bool(warnings))


def _are(number: int, noun: str) -> str:
    return f"{count(number, noun)} {'is' if number == 1 else 'are'}" if number else f"no {noun} is"
