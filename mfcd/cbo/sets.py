"""Which sets of variables are worth setting (Lee and Bareinboim, 2018 and 2019)."""

from collections.abc import Collection, Iterable, Iterator
from itertools import islice

import networkx as nx

from mfcd.cbo.diagram import Diagram, Node, Nodes
from mfcd.cbo.problem import whole
from mfcd.core.errors import InputError, position
from mfcd.core.graphs import closure

KINDS = ("pomis", "mis")
MAX_SETS = 10_000  # their number can double with each variable


class TooManySets(InputError):
    def __init__(self, kind: str, limit: int) -> None:
        other = ', use kind="pomis"' if kind == "mis" else ""
        super().__init__(
            f"too many exploration sets: more than the limit of {limit:,}; "
            f"cap their size with max_size{other} or set fewer variables"
        )


def exploration_sets(
    graph: nx.DiGraph,
    target: Node,
    manipulable: Iterable[Node],
    confounded: Iterable[Collection[Node]] | None = (),
    kind: str = "pomis",
    *,
    max_size: int | None = None,
) -> set[Nodes]:
    """The sets of `manipulable` variables that are worth setting to move `target`.

    With `kind="mis"` these are the minimal intervention sets, in which every member can affect the
    target. With `kind="pomis"` they are the minimal sets that are optimal in some system with this
    graph, given unlimited ranges. `confounded` lists pairs with a hidden common cause. `max_size`
    leaves out larger sets; use it with "mis", since the best small set need not be a POMIS.
    """
    if isinstance(manipulable, str):
        raise InputError(f"manipulable must list variables, as in [{manipulable!r}]")
    if not isinstance(manipulable, Iterable):
        raise InputError(f"manipulable must list variables, not {manipulable!r:.80}")
    diagram = Diagram.from_graph(graph, confounded)
    return find_sets(diagram, target, list(manipulable), kind, max_size, MAX_SETS)


def find_sets(
    diagram: Diagram,
    target: Node,
    manipulable: Collection[Node],
    kind: str,
    max_size: int | None,
    limit: int,
) -> set[Nodes]:
    position("kind", kind, KINDS)
    diagram.require([target, *manipulable])
    if target in manipulable:
        raise InputError(f"the target {target!r} cannot also be a variable to set")
    size = len(manipulable) if max_size is None else whole("max_size", max_size, 0)
    diagram = diagram.project({target, *manipulable} & diagram.ancestors([target], diagram.parents))

    def listed(sets: Iterator[Nodes], most: int) -> set[Nodes]:
        found = set(islice(sets, most + 1))
        if len(found) > most:
            raise TooManySets(kind, limit)
        return found

    if kind == "mis":
        return listed(_minimal(diagram, target, size), limit)
    try:
        optimal = listed(_possibly_optimal(diagram, target), MAX_SETS)
    except TooManySets:
        if max_size is None:
            raise
        small = listed(_minimal(diagram, target, size), MAX_SETS)
        optimal = {each for each in small if _territory(diagram, target, each)[1] == each}
    return listed((each for each in optimal if len(each) <= size), limit)


def _minimal(diagram: Diagram, target: Node, size: int) -> Iterator[Nodes]:
    """A subset of a minimal set is minimal too, so each is reached by growing a smaller one."""
    variables = [node for node in diagram.parents if node != target]
    stack: list[tuple[Nodes, int]] = [(frozenset(), 0)]
    yield frozenset()
    while stack:
        members, start = stack.pop()
        if len(members) == size:
            continue
        for index in range(start, len(variables)):
            grown = members | {variables[index]}
            free = diagram.ancestors([target], diagram.parents.keys() - grown)
            if grown <= diagram.with_parents(free):
                yield grown
                stack.append((grown, index + 1))


def _possibly_optimal(diagram: Diagram, target: Node) -> Iterator[Nodes]:
    """Every POMIS is the border that remains after cutting into a larger territory."""
    stack = [_territory(diagram, target, frozenset())]
    seen = {stack[0][1]}
    yield stack[0][1]
    while stack:
        territory, border = stack.pop()
        for node in territory - {target}:
            smaller, its_border = _territory(diagram, target, border | {node})
            if its_border not in seen:
                seen.add(its_border)
                stack.append((smaller, its_border))
                yield its_border


def _territory(diagram: Diagram, target: Node, cut: Nodes) -> tuple[Nodes, Nodes]:
    """With `cut` set: the causes of the target that are best left alone, since they carry news of
    its hidden causes, and their border."""
    free = diagram.ancestors([target], diagram.parents.keys() - cut)
    territory = closure([target], lambda node: diagram.spouses[node] | diagram.children[node], free)
    return territory, diagram.with_parents(territory) - territory
