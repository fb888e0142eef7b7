"""The rows of the report's tables."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mfcd.posterior.confounding import confounded_groups, confounded_pairs
from mfcd.report import terms
from mfcd.report.assumptions import Edges
from mfcd.report.export import annotated_graph, edge_list
from mfcd.report.labels import strengths
from mfcd.report.warned import Warned
from mfcd.study.uncertainty import SETTLED, open_pairs

if TYPE_CHECKING:
    from mfcd.posterior.base import Posterior

RUN = ["done", "failed", "extra"]  # the states of an experiment that has been paid for

Row = dict[str, Any]


def edges(posterior: Posterior, assumed: Edges = frozenset()) -> list[Row]:
    """The settled edges from the strongest down, then the others from the most probable down,
    then the assumed ones."""
    sizes, rows = strengths(posterior), _flagged(edge_list(annotated_graph(posterior)), posterior)
    rows.sort(key=lambda row: (-min(row["probability"], SETTLED), -abs(row["strength"])))
    for row in rows:
        edge = row["source"], row["target"]
        row.update(strength=sizes[edge], assumed=edge in assumed)
    return sorted(rows, key=lambda row: row["assumed"])


def doubts(posterior: Posterior) -> list[Row]:
    return _flagged(open_pairs(posterior), posterior)


def hidden_groups(posterior: Posterior) -> list[Row]:
    confounding = posterior.confounding()
    pairs = confounded_pairs(confounding)
    groups = []
    for names in confounded_groups(confounding):
        p = [each for *_, each in pairs.edges(names, data="probability")]
        groups.append({"names": names, "pairs": len(p), "probability": float(np.mean(p))})
    return groups


def diagnostics(posterior: Posterior) -> list[tuple[str, str, float]]:
    """Each figure's heading, meaning and value."""
    return [
        (*terms.FIGURES.get(key, (key.replace("_", " ").capitalize(), "")), value)
        for key, value in posterior.diagnostics.figures.items()
    ]


def fidelities(posterior: Posterior, experiments: pd.DataFrame) -> dict[str, Any]:
    table = posterior.fidelities()
    costs = experiments[experiments["state"].isin(RUN)].groupby("fidelity")["cost"]
    table["experiments"] = costs.size().reindex(table.index, fill_value=0)
    table["spent"] = costs.sum().reindex(table.index, fill_value=0)
    verdicts = np.select(
        [table.index == table.index[-1], table["rows"] == 0, table["trusted"]],
        ["the real system", "not tried", "trusted"],
        "not trusted",
    )
    figures = table.reindex(columns=list(terms.WORTH)).dropna(axis=1, how="all")
    if len(table) == 1:  # there is nothing to depart from
        figures = figures.drop(columns=["offset", "departure", "departed_edges"], errors="ignore")
    return {
        "columns": [terms.WORTH[column] for column in figures],
        "rows": list(zip(table.index, verdicts, figures.itertuples(index=False), strict=True)),
    }


def _flagged(pairs: pd.DataFrame, posterior: Posterior) -> list[Row]:
    warned, rows = Warned(posterior), pairs.to_dict("records")
    return [row | {"warned": warned.about(row["source"], row["target"])} for row in rows]
