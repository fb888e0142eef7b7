"""A study's graph and data, in forms that other programs read."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import networkx as nx
import pandas as pd

from mfcd.core.errors import InputError, MfcdWarning, unknown
from mfcd.posterior.confounding import confounded_groups, with_hidden_causes
from mfcd.report.graph_files import WRITERS
from mfcd.tables.writing import SUFFIXES, as_csv, write_file, write_table

if TYPE_CHECKING:
    from mfcd.posterior import Posterior
    from mfcd.study import Study


EDGE_COLUMNS = ["probability", "strength", "confounding"]


def annotated_graph(posterior: Posterior) -> nx.DiGraph:
    """`graph()`, with each edge's `confounding` and each confounded variable's `hidden_group`."""
    graph, confounding = posterior.graph(), posterior.confounding()
    for cause, effect, own in graph.edges(data=True):
        own["confounding"] = float(confounding.at[cause, effect])
    for number, group in enumerate(confounded_groups(confounding), 1):
        nx.set_node_attributes(graph, dict.fromkeys(group, number), "hidden_group")
    return graph


def edge_list(graph: nx.DiGraph) -> pd.DataFrame:
    """The most probable edges first."""
    rows = [(*edge, *map(own.get, EDGE_COLUMNS)) for *edge, own in graph.edges(data=True)]
    edges = pd.DataFrame(rows, columns=["source", "target", *EDGE_COLUMNS])
    return edges.sort_values("probability", ascending=False, kind="stable")


def _graph(study: Study, hidden: bool) -> nx.DiGraph:
    graph = annotated_graph(study.posterior)
    if hidden:
        return with_hidden_causes(graph, study.posterior.confounding())
    if confounded := len(nx.get_node_attributes(graph, "hidden_group")):
        message = f"{confounded} variables have hidden causes; --hidden adds those to the graph"
        warnings.warn(message, MfcdWarning, stacklevel=2)
    return graph


def _edges(study: Study, hidden: bool = False) -> pd.DataFrame:
    graph = _graph(study, hidden)
    if alone := list(map(repr, nx.isolates(graph))):
        names = ", ".join(alone[:5]) + (f" and {len(alone) - 5} more" if alone[5:] else "")
        message = f"an edge list omits variables with no edge ({names}); other formats keep them"
        warnings.warn(message, MfcdWarning, stacklevel=2)
    return edge_list(graph)


def _matrix(study: Study) -> pd.DataFrame:
    # No variable has an empty name, and pandas and R both take that column for row labels.
    return study.posterior.edge_probabilities().reset_index(names="")


TABLES: dict[str, Callable[[Study], pd.DataFrame]] = {
    "edges": _edges,
    "matrix": _matrix,
    "confounding": lambda study: study.posterior.confounding().reset_index(names=""),
    "data": lambda study: study.data,
    "experiments": lambda study: study.experiments,
}
_BY_SUFFIX = {f".{name}": name for name in WRITERS} | {".gv": "dot"}


def choose_format(format: str | None, output: Path | None) -> str:
    """The format that was asked for, or else the one that the file's name implies."""
    if format is not None:
        if format.lower() not in TABLES | WRITERS:
            error = unknown("format", format, [*TABLES, *WRITERS])
            raise InputError(f"{error}. The formats are {', '.join([*TABLES, *WRITERS])}")
        return format.lower()
    if output is None or output.suffix.lower() in SUFFIXES:
        return "edges"
    if output.suffix.lower() not in _BY_SUFFIX:
        raise InputError(f"the name {output} does not say which format to write; add --format")
    return _BY_SUFFIX[output.suffix.lower()]


def _table(study: Study, format: str, hidden: bool) -> pd.DataFrame:
    if hidden and format != "edges":
        raise InputError(f"--hidden adds to a graph, and the format {format} is not one")
    return _edges(study, hidden) if hidden else TABLES[format](study)


def as_text(study: Study, format: str, hidden: bool = False) -> str:
    if format in TABLES:
        return as_csv(_table(study, format, hidden))
    return WRITERS[format](_graph(study, hidden))


def write_export(study: Study, format: str, path: Path, hidden: bool = False) -> None:
    if format in TABLES:
        write_table(_table(study, format, hidden), path)
    else:
        refuse_table_name(path, f"a {format} graph")
        write_file(path, as_text(study, format, hidden).encode())


def refuse_table_name(path: Path, content: str) -> None:
    """Such a name is a slip of the hand, which could replace someone's measurements."""
    if path.suffix.lower() in SUFFIXES:
        raise InputError(f"{path} is a name for a table, not for {content}; choose another")
