"""What the user told the study, as against what its data showed."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import networkx as nx
import pandas as pd

from mfcd.report.labels import percent

Edges = frozenset[tuple[str, str]]


@dataclass(frozen=True)
class Assumptions:
    required: Edges
    knowledge: list[tuple[str, str]]  # each kind of prior knowledge in force, and what it says
    amendments: list[dict[str, Any]]

    @classmethod
    def of(cls, options: Mapping[str, Any], amendments: pd.DataFrame) -> Self:
        knowledge = [
            (heading, _in_words(option, options[option]))
            for option, heading in _KNOWLEDGE.items()
            if options.get(option)
        ]
        changes = [
            row
            | {"time": f"{pd.Timestamp(row['time']):%Y-%m-%d %H:%M}"}
            | {when: _in_words(row["option"], row[when]) for when in ("before", "after")}
            for row in amendments.to_dict("records")
        ]
        return cls(frozenset(map(tuple, options.get("required", ()))), knowledge, changes)

    def implies(self, cause: str, effect: str) -> bool:
        """Whether required edges alone lead from the cause to the effect."""
        return _leads(nx.DiGraph(list(self.required)), cause, effect)

    def carries(self, graph: nx.DiGraph, cause: str, effect: str) -> bool:
        """Whether the graph leads from the cause to the effect only by way of a required edge."""
        found = nx.restricted_view(graph, [], self.required)
        return _leads(graph, cause, effect) and not _leads(found, cause, effect)


def _leads(graph: nx.DiGraph, cause: str, effect: str) -> bool:
    return cause in graph and effect in nx.descendants(graph, cause)


_KNOWLEDGE = {
    "required": "Required edges",
    "forbidden": "Forbidden edges",
    "tiers": "Tiers, with no edge to an earlier one",
    "edge_priors": "Probabilities before any data",
}


def _in_words(option: str, value: Any) -> str:
    if value is None or value in ([], {}):
        return "none"
    if option in ("required", "forbidden"):
        return "; ".join(f"{cause} -> {effect}" for cause, effect in value)
    if option == "edge_priors":
        return "; ".join(f"{cause} -> {effect} ({percent(p)})" for cause, effect, p in value)
    if option == "tiers":
        return "; ".join(f"{at}: {', '.join(tier)}" for at, tier in enumerate(value, 1))
    if isinstance(value, float):
        return f"{value:,.10g}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
