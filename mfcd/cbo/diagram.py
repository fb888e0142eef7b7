"""Causal diagrams: acyclic graphs in which a pair of variables may share a hidden cause."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import networkx as nx

from mfcd.core.errors import InputError, unknown
from mfcd.core.graphs import closure, find_cycle, ordered_nodes

Node = Any  # whatever the user's graph holds
Nodes = frozenset[Node]


def listed_pairs(confounded: Iterable[Collection[Node]] | None) -> list[Collection[Node]]:
    """The argument `confounded`, checked. None means no pair."""
    if confounded is None:
        return []
    if isinstance(confounded, str) or not isinstance(confounded, Iterable):
        raise InputError(f"confounded must list pairs of variables, not {confounded!r:.80}")
    pairs = list(confounded)
    for pair in pairs:
        names = isinstance(pair, Collection) and all(isinstance(each, Hashable) for each in pair)
        if isinstance(pair, str) or not names or len(set(pair)) != 2:
            raise InputError(f"confounded must list pairs of variables, not {pair!r:.80}")
    return pairs


@dataclass(frozen=True, eq=False)
class Diagram:
    """`parents` lists the variables with causes before their effects. `spouses` gives, for each,
    those with which it shares a hidden cause."""

    parents: dict[Node, Nodes]
    spouses: dict[Node, Nodes]

    @staticmethod
    def from_graph(
        graph: nx.DiGraph, confounded: Iterable[Collection[Node]] | None = ()
    ) -> Diagram:
        if not isinstance(graph, nx.DiGraph):
            raise InputError(f"graph must be a networkx.DiGraph, not {type(graph).__name__}")
        if cycle := find_cycle(graph.edges()):
            raise InputError(f"the graph has a cycle: {cycle}")
        # The order must not depend on how the graph was put together.
        order = ordered_nodes(graph, sorted(graph, key=str))
        diagram = Diagram(
            {node: frozenset(graph.predecessors(node)) for node in order},
            dict.fromkeys(order, frozenset()),
        )
        for pair in listed_pairs(confounded):
            diagram.require(pair)
            first, second = set(pair)
            diagram.spouses[first] |= {second}
            diagram.spouses[second] |= {first}
        return diagram

    @cached_property
    def children(self) -> dict[Node, Nodes]:
        return {
            node: frozenset(child for child, parents in self.parents.items() if node in parents)
            for node in self.parents
        }

    def require(self, names: Iterable[Node]) -> None:
        for name in names:
            if not isinstance(name, Hashable) or name not in self.parents:
                raise unknown("variable", name, map(str, self.parents))

    def ancestors(self, nodes: Iterable[Node], within: Collection[Node]) -> Nodes:
        """`nodes`, and all that lead to them along paths that stay `within`."""
        return closure(nodes, self.parents.__getitem__, within)

    def district(self, node: Node, within: Collection[Node]) -> Nodes:
        """`node`, and all that a chain of hidden causes joins to it `within`."""
        return closure([node], self.spouses.__getitem__, within)

    def with_parents(self, nodes: Nodes) -> Nodes:
        return nodes.union(*(self.parents[node] for node in nodes))

    def ordered(self, nodes: Collection[Node]) -> list[Node]:
        return [node for node in self.parents if node in nodes]

    def project(self, kept: Collection[Node]) -> Diagram:
        """The diagram of `kept` alone, with every other variable taken as hidden."""
        order = self.ordered(kept)
        hidden = self.parents.keys() - set(order)
        behind = {node: self.ancestors([node], hidden) for node in order}
        touched = {
            node: (behind[node] - {node}).union(*(self.spouses[each] for each in behind[node]))
            for node in order
        }
        spouses: dict[Node, Nodes] = dict.fromkeys(order, frozenset())
        for first, second in combinations(order, 2):
            if not touched[first].isdisjoint(behind[second]):
                spouses[first] |= {second}
                spouses[second] |= {first}
        parents = {node: self.with_parents(behind[node]) - hidden - {node} for node in order}
        return Diagram(parents, spouses)
