from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.text import Text

from mfcd.cli import parameters as given
from mfcd.cli.fit_flags import with_fit_flags
from mfcd.cli.output import PROBABILITY, count, hint, out, show, working

if TYPE_CHECKING:
    from mfcd.posterior import Posterior

_BAR_WIDTH = 20


@with_fit_flags
def fit(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="CSV, TSV, Excel, Parquet or h5ad.")],
    options: dict[str, Any],
    as_format: given.AsFormat = given.Format.table,
) -> None:
    """Infer the causal graph from a table of measurements."""
    with working("Fitting"):
        posterior = fit_table(data, options)
    if as_format == given.Format.csv:
        _print_csv(posterior)
    else:
        _show_graph(posterior)


def fit_table(data: Path, options: dict[str, Any]) -> "Posterior":
    import mfcd
    from mfcd.options import FitOptions

    # One configuration file serves `fit` and `init`.
    return mfcd.fit(data, **{k: v for k, v in options.items() if k in FitOptions.model_fields})


def describe_data(posterior: "Posterior") -> str:
    import numpy as np

    data = posterior.data
    text = count(len(data.variables), "variable")
    discrete = posterior.kinds[posterior.kinds != "continuous"].value_counts().sort_index()
    if len(discrete):
        text += f" ({', '.join(f'{amount} {kind}' for kind, amount in discrete.items())})"
    text += f", {count(len(data.values), 'row')}"
    if interventional := int((data.hard | data.soft).any(axis=1).sum()):
        text += f" ({interventional:,} interventional)"
    if blank := int(np.isnan(data.values).sum()):
        text += f", {count(blank, 'cell')} not measured"
    if data.batch.any():
        text += f", {data.batch.max() + 1} batches"
    return text


def _print_csv(posterior: "Posterior") -> None:
    import numpy as np

    from mfcd.tables import as_csv

    p = posterior.edge_probabilities().rename_axis(index="source", columns="target").stack()
    edges = p[p > 0].sort_values(ascending=False, kind="stable").round(6)
    graph = posterior.graph()
    strengths = [graph.get_edge_data(*edge, {}).get("strength", np.nan) for edge in edges.index]
    table = edges.reset_index(name="probability").assign(strength=np.round(strengths, 6))
    print(as_csv(table), end="")


def _show_graph(posterior: "Posterior") -> None:
    import pandas as pd

    from mfcd.posterior.confounding import confounded_groups
    from mfcd.study.uncertainty import open_pairs

    p, strengths = posterior.edge_probabilities(), posterior.graph().edges(data="strength")
    edges = pd.DataFrame(
        [(a, b, p.at[a, b], p.at[b, a], strength) for a, b, strength in strengths],
        columns=["source", "target", "probability", "reversed", "strength"],
    ).sort_values("probability", ascending=False, kind="stable")
    out.print(describe_data(posterior))
    if len(edges):
        edges[""] = list(map(_bar, edges["probability"], edges["reversed"]))
        formats = {"probability": PROBABILITY, "reversed": PROBABILITY, "strength": "+.3f"}
        show(edges, count(len(edges), "likely edge"), formats)
    else:
        out.print("No edge is more likely than not.")
    for group in confounded_groups(posterior.confounding()):
        out.print(f"Linked by hidden causes: {', '.join(group)}")
    if unsettled := len(open_pairs(posterior)):
        hint(
            f"\nStill uncertain: {count(unsettled, 'pair')}. To plan experiments, see", "init", "-h"
        )


def _bar(forward: float, reverse: float) -> Text:
    solid = round(forward * _BAR_WIDTH)
    shaded = round((forward + reverse) * _BAR_WIDTH) - solid
    return Text.assemble(("█" * solid, "cyan"), ("░" * shaded, "dim"))
