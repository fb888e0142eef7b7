"""A table and a plot from pytest-benchmark's JSON."""

from math import nan
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

_FACTS = ["axis", "size", "multiply_adds", "ceiling", "peak_rate", "peak_bytes", "device"]


def results(benchmarks: list[dict[str, Any]]) -> pd.DataFrame:
    """A row per contestant and case, with its median time."""
    rows = pd.DataFrame(
        dict.fromkeys(_FACTS, nan)
        | {"case": each["group"], "seconds": each["stats"]["median"], "least": each["stats"]["min"]}
        | each["extra_info"]
        for each in benchmarks
    )
    rows["seconds"] = rows["seconds"].where(rows["peak_bytes"].isna())
    ratios = pd.DataFrame(rows["ratios"].tolist()).groupby(rows["case"]).min().stack().to_dict()
    rows["speedup"] = [
        ratios.get(key, nan) for key in zip(rows["case"], rows["contestant"], strict=True)
    ]
    best_rate = rows["ceiling"] / rows["least"]
    rows["rate"] = best_rate.fillna(rows["multiply_adds"] / rows["seconds"])
    ceiling = best_rate.fillna(rows["peak_rate"])
    rows["share"] = rows["rate"] / ceiling.groupby(rows["device"].eq("gpu")).transform("max")
    return rows


def table(rows: pd.DataFrame) -> str:
    def text(column: pd.Series, form: str) -> pd.Series:
        return column.map(form.format, na_action="ignore").fillna("")

    columns = {
        "ms": text(rows["seconds"] * 1e3, "{:.2f}"),
        "× best peer": text(rows["speedup"], "{:.2f}"),
        "G multiply-adds/s": text(rows["rate"] / 1e9, "{:.1f}"),
        "of ceiling": text(rows["share"], "{:.0%}"),
        "MB": text(rows["peak_bytes"] / 1e6, "{:.1f}"),
    }
    index = pd.MultiIndex.from_frame(rows[["case", "contestant"]], names=[None, None])
    return pd.DataFrame(columns).set_axis(index).to_string()


def plot(rows: pd.DataFrame, path: Path) -> None:
    """A panel for each case that has times to compare."""
    groups = rows.dropna(subset="seconds").groupby("case", sort=False)
    cases = [(case, part) for case, part in groups if len(part) > 1] or list(groups)
    lines = max((len(cases) + 2) // 3, 1)
    figure = Figure(figsize=(13, 3.2 * lines), layout="constrained")
    for number, (case, part) in enumerate(cases, 1):
        axes, milliseconds = figure.add_subplot(lines, 3, number), part["seconds"] * 1e3
        if part["axis"].notna().all():
            axes.loglog(part["size"], milliseconds, "o-")
            axes.set_xticks(part["size"], part["size"].astype(int))
            axes.set_xticks([], minor=True)
            axes.set(xlabel=part["axis"].iloc[0], ylabel="milliseconds")
        else:
            colours = ["0.6" if peer else "C0" for peer in part["ratios"]]
            axes.bar_label(axes.barh(part["contestant"], milliseconds, color=colours), fmt=" %.4g")
            axes.set(xlabel="milliseconds", xlim=(0, 1.2 * milliseconds.max()))
            axes.invert_yaxis()
        axes.set_title(str(case), fontsize="medium")
    figure.savefig(path, dpi=100)
