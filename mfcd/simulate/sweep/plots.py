"""Error against cost, with a figure for each problem and a line for each contender."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mfcd.report.style import RULE, VERBATIM
from mfcd.simulate.sweep.results import CURVE, further_metrics, mean_and_interval, varying
from mfcd.simulate.sweep.spec import CONTENDER, PROBLEM
from mfcd.tables.writing import write_figure

PANELS = {"expected_shd": "expected SHD", "auprc": "AUPRC", "rmse": "RMSE"}
LINE = ["label", *CONTENDER]
COLOURS = [colormaps["tab10"](index) for index in range(10)]
DASHES = ["-", "--", ":", "-."]


def write_plots(results: pd.DataFrame, curves: pd.DataFrame, folder: Path) -> list[Path]:
    """Final error against the budget or, where there is one budget, error along the way."""
    results = results[results["error"] == ""]
    lines = list(results[LINE].drop_duplicates().itertuples(index=False, name=None))
    telling, paths = varying(results, PROBLEM), []
    for number, (_, rows) in enumerate(results.groupby(list(PROBLEM), dropna=False, sort=False), 1):
        along = rows["budget"].nunique() == 1
        problem = rows[list(PROBLEM)].head(1)
        points = _on_common_costs(curves.merge(problem)) if along else rows.assign(cost=rows.budget)
        title = _title(problem.iloc[0], telling)
        figure = _figure(points, lines, along)
        figure.suptitle(f"{title} (mean and 95% interval over seeds)", wrap=True, **VERBATIM)
        name = re.sub(r"[^\w.]+", "-", title)[-100:].strip("-")
        paths.append(folder / f"error-{number}-{name}.png")
        write_figure(figure, paths[-1])
    return paths


def _title(problem: pd.Series, telling: list[str]) -> str:
    shown = problem[[key for key in PROBLEM if key in ("system", "graph", "nodes", *telling)]]
    bare = ("system", "system_options", "graph", "mechanism", "mode")
    shown = shown[shown.notna() & (shown != "")]
    return ", ".join(v if key in bare else f"{key} {v}" for key, v in shown.items())


def _on_common_costs(curves: pd.DataFrame) -> pd.DataFrame:
    """Each run's latest error at every cost at which any run was refitted."""
    costs = pd.DataFrame({"cost": np.union1d(curves["cost"], curves["budget"]).astype(float)})
    runs = [*LINE, "seed"]
    wanted = costs.merge(curves[runs].drop_duplicates(), how="cross")
    columns = [*runs, *CURVE, *further_metrics(curves)]
    known = curves[columns].astype({"cost": float}).sort_values("cost")
    return pd.merge_asof(wanted, known, on="cost", by=runs)


def _figure(points: pd.DataFrame, lines: list[tuple], along: bool) -> Figure:
    metrics = [name for name in PANELS if name in points] + further_metrics(points)
    means = mean_and_interval(points.sort_values("cost"), [*LINE, "cost"], metrics)
    figure = Figure(figsize=(4 * len(metrics) + 3.5, 4), layout="constrained")
    for ax, metric in zip(figure.subplots(1, len(metrics)), metrics, strict=True):
        # A contender keeps its look in every figure of the sweep.
        for line, rows in sorted(means.groupby(LINE), key=lambda group: lines.index(group[0])):
            _draw(ax, rows, metric, lines.index(line), along)
        ax.set(xlabel="cost" if along else "budget", ylabel=PANELS.get(metric, metric))
        ax.grid(color=RULE)
        ax.set_axisbelow(True)
        ax.spines[["top", "right"]].set_visible(False)
    labels = [line.get_label() for line in ax.lines]
    legend = figure.legend(ax.lines, labels, loc="outside right center", frameon=False)
    for text in legend.get_texts():
        text.set(**VERBATIM)
    return figure


def _draw(ax: Axes, rows: pd.DataFrame, metric: str, look: int, along: bool) -> None:
    dash, colour = divmod(look, len(COLOURS))
    mean, half = rows[metric], rows[f"{metric}_ci95"]
    ax.plot(
        rows["cost"],
        mean,
        label=rows["label"].iloc[0],
        color=COLOURS[colour],
        linestyle=DASHES[dash % len(DASHES)],
        drawstyle="steps-post" if along else "default",
        marker="" if along and len(rows) > 1 else "o",
    )
    ax.fill_between(
        rows["cost"],
        (mean - half).clip(lower=0 if metric in PANELS else None),
        mean + half,
        color=COLOURS[colour],
        alpha=0.15,
        linewidth=0,
        step="post" if along else None,
    )
