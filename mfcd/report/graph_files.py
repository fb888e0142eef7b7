"""A graph as text in the formats that other tools read. Edges carry their `probability`.

Those between measured variables also carry their `strength`. A hidden cause has `observed="no"`.
"""

import io
import re
from collections.abc import Callable

import networkx as nx

from mfcd.core.errors import InputError
from mfcd.report.style import line_width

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
    nodes = [f"  {_quoted(name)}{_dot_node(name, own)};" for name, own in graph.nodes(data=True)]
    edges = [
        f"  {_quoted(cause)} -> {_quoted(effect)} [{_dot_edge(own)}];"
        for cause, effect, own in graph.edges(data=True)
    ]
    return "\n".join(["digraph {", *nodes, *edges, "}\n"])  # DoWhy refuses a graph with a name


def as_dagitty(graph: nx.DiGraph) -> str:
    """Without probabilities: pgmpy refuses any attribute on an edge but a coefficient."""
    _check_names(graph, NOT_IN_QUOTES, "dagitty")
    nodes = [
        _quoted(name) + (" [latent]" if observed == "no" else "")
        for name, observed in graph.nodes(data="observed")
    ]
    edges = [
        f"{_quoted(cause)} -> {_quoted(effect)}" + ("" if beta is None else f" [beta={beta:.6f}]")
        for cause, effect, beta in graph.edges(data="strength")
    ]
    return "\n".join(["dag {", *nodes, *edges, "}\n"])


WRITERS: dict[str, Callable[[nx.DiGraph], str]] = {
    "graphml": as_graphml,
    "gml": as_gml,
    "dot": as_dot,
    "dagitty": as_dagitty,
}


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '\\"') + '"'


def _dot_edge(own: dict[str, float]) -> str:
    attributes = [f"{key}={number:.6f}" for key, number in own.items()]
    attributes.append(f'label="{own["probability"]:.2f}"')
    if "strength" not in own:
        return ", ".join([*attributes, "style=dashed"])
    attributes.append(f"penwidth={line_width(own['strength']):.2f}")
    return ", ".join(attributes + ["arrowhead=tee"] * (own["strength"] < 0))


def _dot_node(name: str, own: dict[str, int | str]) -> str:
    """Graphviz expands `\\n` and `&amp;` when it draws a name, unless a label protects them."""
    label = name.replace("\\", "\\\\").replace("&", "&amp;")
    attributes = [f"{key}={_quoted(str(value))}" for key, value in own.items()]
    attributes += [f"label={_quoted(label)}"] * (label != name)
    attributes += ["style=dashed"] * ("observed" in own)
    return f" [{', '.join(attributes)}]" if attributes else ""


def _check_names(graph: nx.DiGraph, unwritable: re.Pattern[str], format: str) -> None:
    for name in filter(unwritable.search, graph):
        raise InputError(f"{format} cannot hold the name {name!r}; GML can")
