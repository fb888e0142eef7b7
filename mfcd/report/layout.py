"""A left-to-right drawing of a DAG, in the layered manner of Sugiyama and of Graphviz's dot.

Every edge gets a thin slot in each column that it passes, so that none runs through a variable.
Lengths are in points, and y grows downwards.
"""

from dataclasses import dataclass

import networkx as nx
import numpy as np
from scipy import sparse
from scipy.optimize import linprog

COLUMN_GAP = 50.0
BOX_GAP = 13.0  # between two variables of a column
LANE_GAP = 8.0  # between passing edges
PART_GAP = 20.0  # between parts that no edge joins
SWEEPS = 8
# Beyond this many slots, straightening takes seconds and the edges are too many to follow anyway.
MAX_STRAIGHTENED = 4000

Edge = tuple[int, int]


@dataclass(frozen=True)
class Layout:
    """Where the variables and edges go, within a rectangle from (0, 0) to `size`."""

    size: np.ndarray  # (2,)
    centres: dict[int, np.ndarray]
    routes: dict[Edge, np.ndarray]  # (2k, 2): the ends of k level stretches, from cause to effect


def lay_out(graph: nx.DiGraph, boxes: np.ndarray, gap: float = COLUMN_GAP) -> Layout:
    """Place an acyclic graph on nodes 0 to d − 1, whose widths and heights are `boxes` (d, 2).
    Columns are at least `gap` apart."""
    groups = sorted(nx.weakly_connected_components(graph), key=lambda nodes: -len(nodes))
    parts = [
        _lay_out_part(sorted(nodes), sorted(graph.edges(nodes)), boxes, gap) for nodes in groups
    ]
    area = sum(np.prod(part.size + PART_GAP) for part in parts)
    width = max(np.sqrt(2 * area), *(part.size[0] for part in parts))

    centres: dict[int, np.ndarray] = {}
    routes: dict[Edge, np.ndarray] = {}
    corner, size = np.zeros(2), np.zeros(2)
    for part in parts:
        if corner[0] + part.size[0] > width:
            corner = np.array([0, size[1] + PART_GAP])
        centres |= {node: centre + corner for node, centre in part.centres.items()}
        routes |= {edge: route + corner for edge, route in part.routes.items()}
        size = np.maximum(size, corner + part.size)
        corner = corner + (part.size[0] + PART_GAP, 0)
    return Layout(size, centres, routes)


def _lay_out_part(nodes: list[int], edges: list[Edge], boxes: np.ndarray, gap: float) -> Layout:
    boxes, count = boxes[nodes], len(nodes)
    if not edges:
        return Layout(boxes[0], {nodes[0]: boxes[0] / 2}, {})
    ends = np.searchsorted(nodes, edges)
    column, chains = _add_slots(_columns(count, ends), ends)
    links = np.concatenate([np.stack([chain[:-1], chain[1:]], axis=1) for chain in chains])
    stacks = _untangle(column, links)

    spacing = np.clip(30 / count, 1, 2.2)  # a small graph can afford more air
    room = np.full(len(column), spacing * LANE_GAP)
    room[:count] = boxes[:, 1] + spacing * BOX_GAP
    y = _heights(stacks, links, room, count)
    y -= (y - room / 2).min()
    widths = np.zeros(len(stacks))
    np.maximum.at(widths, column[:count], boxes[:, 0])
    # A wider gap where edges climb far keeps them apart, and leaves room for their labels.
    climb = np.bincount(column[links[:, 1]], np.abs(np.diff(y[links])[:, 0]))
    gaps = np.clip(1.6 * np.sqrt(climb), gap, 3 * COLUMN_GAP)
    gaps[0] = 0
    x = (np.cumsum(widths + gaps) - widths / 2)[column]
    half = widths[column] / 2

    leave = _ports(ends[:, 0], y[[chain[1] for chain in chains]], boxes[:, 1])
    enter = _ports(ends[:, 1], y[[chain[-2] for chain in chains]], boxes[:, 1])
    routes = {}
    for edge, chain, out, into in zip(edges, chains, leave, enter, strict=True):
        xs = np.stack([x[chain] - half[chain], x[chain] + half[chain]], axis=1).ravel()
        xs[0] = x[chain[0]] + boxes[chain[0], 0] / 2
        xs[-1] = x[chain[-1]] - boxes[chain[-1], 0] / 2
        ys = y[chain] + np.r_[out, np.zeros(len(chain) - 2), into]
        routes[edge] = np.stack([xs, ys.repeat(2)], axis=1)
    centres = dict(zip(nodes, np.stack([x, y], axis=1), strict=False))
    return Layout(np.array([(x + half).max(), (y + room / 2).max()]), centres, routes)


def _differences(pairs: np.ndarray, count: int) -> sparse.csr_array:
    """The matrix that takes v to v[first] − v[second], with a row for each pair."""
    rows = np.arange(len(pairs)).repeat(2)
    signs = np.tile([1.0, -1.0], len(pairs))
    return sparse.csr_array((signs, (rows, pairs.ravel())), shape=(len(pairs), count))


def _columns(count: int, ends: np.ndarray) -> np.ndarray:
    """Columns that put each cause left of its effects, with the shortest edges in total."""
    backwards = _differences(ends, count)
    best = linprog(-backwards.sum(axis=0), backwards, -np.ones(len(ends)), method="highs-ds").x
    return np.rint(best - best.min()).astype(int)  # a vertex of this programme is integral


def _add_slots(column: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """The column of every slot (variables first), and each edge's chain of slots."""
    columns, chains = list(column), []
    for cause, effect in ends:
        passed = range(column[cause] + 1, column[effect])
        chains.append(np.array([cause, *range(len(columns), len(columns) + len(passed)), effect]))
        columns += passed
    return np.array(columns), chains


def _untangle(column: np.ndarray, links: np.ndarray) -> list[np.ndarray]:
    """Each column's slots from the top down: the order with the fewest crossings that was found."""
    stacks = [np.flatnonzero(column == index) for index in range(column.max() + 1)]
    gaps = [links[column[links[:, 0]] == index] for index in range(len(stacks) - 1)]
    rightwards = [(stack, *gap.T) for stack, gap in zip(stacks[1:], gaps, strict=True)]
    leftwards = [(stack, *gap.T[::-1]) for stack, gap in zip(stacks[:-1], gaps, strict=True)][::-1]
    random = np.random.default_rng(0)
    best, fewest = np.zeros(0), np.inf
    for _ in range(np.clip(3000 // len(column), 1, 24)):
        place = random.random(len(column))
        for sweep in range(SWEEPS):
            for stack, fixed, moving in leftwards if sweep % 2 else rightwards:
                # A slot's own place counts a little: it breaks ties, and holds one with no links.
                pull = np.bincount(moving, place[fixed], len(place))[stack] + 0.01 * place[stack]
                pull /= np.bincount(moving, minlength=len(place))[stack] + 0.01
                place[stack[np.argsort(pull)]] = (np.arange(len(stack)) + 0.5) / len(stack)
            crossings = sum(_crossings(*place[gap].T) for gap in gaps)
            if crossings < fewest:
                best, fewest = place.copy(), crossings
        if fewest == 0:
            break
    return [stack[np.argsort(best[stack])] for stack in stacks]


def _crossings(left: np.ndarray, right: np.ndarray) -> int:
    return int(np.count_nonzero((left[:, None] < left) & (right[:, None] > right)))


def _heights(
    stacks: list[np.ndarray], links: np.ndarray, room: np.ndarray, variables: int
) -> np.ndarray:
    """Heights that keep each column's order and make the edges, long ones above all, level."""
    slots = len(room)
    tallest = max(room[stack].sum() for stack in stacks)
    if slots > MAX_STRAIGHTENED:
        y = np.zeros(slots)
        for stack in stacks:
            y[stack] = np.cumsum(room[stack]) - room[stack] / 2 - room[stack].sum() / 2
        return y
    neighbours = np.concatenate([np.stack([stack[:-1], stack[1:]], axis=1) for stack in stacks])
    rise, eye = _differences(links, slots), sparse.identity(len(links))
    weight = np.array([1, 2, 8])[(links >= variables).sum(axis=1)]
    # Unknowns: the heights, then how far each link climbs and falls.
    return linprog(
        np.r_[np.zeros(slots), weight, weight],
        _differences(neighbours, slots + 2 * len(links)),
        -room[neighbours].mean(axis=1),
        sparse.hstack([rise, eye, -eye]),
        np.zeros(len(links)),
        bounds=(0, 1.15 * tallest + 40),
    ).x[:slots]


def _ports(node: np.ndarray, towards: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """Offsets that spread the edges along one side of their node, in the order they go off in."""
    order = np.lexsort((towards, node))
    rank = np.empty(len(node))
    rank[order] = np.arange(len(node)) - np.searchsorted(node[order], node[order])
    degree = np.bincount(node)[node]
    return (rank - (degree - 1) / 2) * np.minimum(LANE_GAP, (heights[node] - 4) / degree)
