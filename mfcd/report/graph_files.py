"""A graph as text in the formats that other tools read. Edges carry their `probability`."""

import io
import re
from collections.abc import Callable

import networkx as nx

from mfcd.core.errors import InputError

# XML has no way to write these, not even as entities.
NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")
# DOT and dagitty escape the quote and nothing else, so a backslash cannot come before one.
NOT_IN_QUOTES = re.compile(r'[\x00-\x1f\x7f]|\\("|$)')


def as_graphml(graph: nx.DiGraph) -> str:
    _check_names(graph, NOT_IN_XML, "GraphML")
    buffer = io.BytesIO()
    nx.write_graphml(graph, buffer, named_key_ids=True)
    return buffer.getvalue().decode() + "\n"


def as_gml(graph: nx.DiGraph) -> str:
    return "\n".join(nx.generate_gml(graph)) + "\n"


def as_dot(graph: nx.DiGraph) -> str:
    _check_names(graph, NOT_IN_QUOTES, "DOT")
    nodes = [f"  {_quoted(name)}{_dot_label(name)};" for name in graph]
    edges = [
        f'  {_quoted(cause)} -> {_quoted(effect)} [probability={p:.6f}, label="{p:.2f}"];'
        for cause, effect, p in graph.edges(data="probability")
    ]
    return "\n".join(["digraph {", *nodes, *edges, "}\n"])  # DoWhy refuses a graph with a name


def as_dagitty(graph: nx.DiGraph) -> str:
    """Without probabilities: pgmpy refuses any attribute on an edge but a coefficient."""
    _check_names(graph, NOT_IN_QUOTES, "dagitty")
    edges = [f"{_quoted(cause)} -> {_quoted(effect)}" for cause, effect in graph.edges]
    return "\n".join(["dag {", *map(_quoted, graph), *edges, "}\n"])


WRITERS: dict[str, Callable[[nx.DiGraph], str]] = {
    "graphml": as_graphml,
    "gml": as_gml,
    "dot": as_dot,
    "dagitty": as_dagitty,
}


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '\\"') + '"'


def _dot_label(name: str) -> str:
    """Graphviz expands `\\n` and `&amp;` when it draws a name, unless a label protects them."""
    label = name.replace("\\", "\\\\").replace("&", "&amp;")
    return "" if label == name else f" [label={_quoted(label)}]"


def _check_names(graph: nx.DiGraph, unwritable: re.Pattern[str], format: str) -> None:
    for name in filter(unwritable.search, graph):
        raise InputError(f"{format} cannot hold the name {name!r}; GML can")
