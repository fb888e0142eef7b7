"""Order and reachability in directed graphs. In an adjacency matrix, [i, j] is i → j.

Many sparse graphs at once are given as one list of edges, `cause` → `effect`, whose ends are
positions in a flattened array (..., d) with a row per graph.
"""

import heapq
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from typing import TypeVar

import networkx as nx
import numpy as np

from mfcd.core.errors import InputError

Node = TypeVar("Node", bound=Hashable)


def topological_order(adjacency: np.ndarray) -> np.ndarray:
    """(d,) the variables with causes before their effects, and otherwise by index."""
    adjacency = np.asarray(adjacency, bool)
    waiting = adjacency.sum(axis=0)
    ready, order = np.flatnonzero(waiting == 0).tolist(), []
    while ready:
        order.append(heapq.heappop(ready))
        children = np.flatnonzero(adjacency[order[-1]])
        waiting[children] -= 1
        for child in children[waiting[children] == 0].tolist():
            heapq.heappush(ready, child)
    if len(order) < len(adjacency):
        raise InputError(f"the graph has a cycle: {find_cycle(np.argwhere(adjacency).tolist())}")
    return np.array(order, np.intp)


def ordered_nodes(graph: nx.DiGraph, nodes: Sequence[Node]) -> list[Node]:
    """All the graph's nodes with causes before their effects, and otherwise as in `nodes`."""
    adjacency = nx.to_numpy_array(graph, nodes, dtype=bool, weight=None)
    return [nodes[at] for at in topological_order(adjacency)]


def depth_orders(cause: np.ndarray, effect: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Every particle's variables by depth, found by peeling the roots off all graphs at once."""
    depth = np.zeros(np.prod(shape), np.int32)
    count, d = shape[-2:]
    for layer in range(1, d + 2):
        if not len(effect):
            break
        depth[effect] = layer
        waiting = depth[cause] == layer
        if waiting.all():
            graph = effect[0] // d
            own = effect // d == graph
            cycle = find_cycle(zip(cause[own] % d, effect[own] % d, strict=True))
            raise InputError(
                f"graphs must be acyclic, but particle {graph % count} has the cycle {cycle}"
            )
        cause, effect = cause[waiting], effect[waiting]
    return np.argsort(depth.reshape(shape), axis=-1, kind="stable").astype(np.int32)


def find_cycle(edges: Iterable[Iterable[Hashable]]) -> str:
    """One cycle among the edges (cause, effect), as in "A → B → A"; empty if there is none."""
    graph = nx.DiGraph(map(tuple, edges))
    if nx.is_directed_acyclic_graph(graph):
        return ""
    cycle = nx.find_cycle(graph)
    return " → ".join(str(edge[0]) for edge in [*cycle, cycle[0]])


def reachable(adjacency: np.ndarray) -> np.ndarray:
    """(..., d, d) bool: whether a directed path leads from i to j; [i, i] only on a cycle."""
    paths = np.array(adjacency, bool)
    for via in range(paths.shape[-1]):  # Warshall's algorithm
        paths |= paths[..., :, via, None] & paths[..., None, via, :]
    return paths


def reached(cause: np.ndarray, effect: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Where directed paths lead from the variables that `start` (..., d) marks, as such a mask."""
    found = np.zeros(start.size, bool)
    fresh = start.ravel()[cause]
    while fresh.any():
        found[effect[fresh]] = True
        fresh = found[cause] & ~found[effect]
    return found.reshape(start.shape)


def closure(
    start: Iterable[Node], neighbours: Callable[[Node], Iterable[Node]], within: Collection[Node]
) -> frozenset[Node]:
    """`start`, closed under those of its `neighbours` that lie `within`."""
    found = set(start)
    frontier = list(found)
    while frontier:
        for node in neighbours(frontier.pop()):
            if node not in found and node in within:
                found.add(node)
                frontier.append(node)
    return frozenset(found)


def without_cycle(graph: nx.DiGraph, cause: Node, effect: Node) -> tuple[Node, Node]:
    """The edge, turned round if adding it to the acyclic `graph` would close a cycle."""
    return (effect, cause) if nx.has_path(graph, effect, cause) else (cause, effect)
