"""Keep each run's record, and gather the records into tables."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from mfcd.simulate.scoring import USUAL
from mfcd.simulate.sweep.spec import CONTENDER, PROBLEM, Run
from mfcd.simulate.sweep.workers import Record
from mfcd.tables.writing import write_file

CURVE = ["cost", "expected_shd", "shd", "auprc"]
CELL = [*PROBLEM, *CONTENDER, "label", "budget"]  # what the runs of one mean have in common


class Records:
    """A folder with one file for each finished run."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def get(self, run: Run) -> Record | None:
        """None for a run that has not ended, or whose file a power cut left incomplete."""
        try:
            return json.loads((self._folder / f"{run.key}.json").read_bytes())
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return None

    def put(self, run: Run, record: Record) -> None:
        content = json.dumps({"settings": run.work} | record)
        write_file(self._folder / f"{run.key}.json", content.encode())

    def unfinished(self, runs: Iterable[Run]) -> list[Run]:
        """One run for each piece of work that is still to do, or that failed last time."""
        distinct = {run.key: run for run in runs}.values()
        return [run for run in distinct if "metrics" not in (self.get(run) or {})]

    def tables(self, runs: list[Run]) -> tuple[pd.DataFrame, pd.DataFrame]:
        """A row for each run that has ended, and a row for each of their rounds."""
        settings = pd.DataFrame([{k: _cell(v) for k, v in run.settings.items()} for run in runs])
        settings["label"] = settings["label"].where(settings["label"] != "", _labels(settings))
        results, curves = [], []
        for run, row in zip(runs, settings.to_dict("records"), strict=True):
            if record := self.get(run):
                notes = {key: record.get(key, "") for key in ("warnings", "error")}
                results.append(row | record.get("metrics", {}) | notes)
                curves += [row | step for step in record.get("history", [])]
        further = runs[0].own.metrics().names
        return (
            pd.DataFrame(results, columns=[*CELL, "seed", *USUAL, *further, "warnings", "error"]),
            pd.DataFrame(curves, columns=[*CELL, "seed", *CURVE, *further]),
        )


def summarise(results: pd.DataFrame) -> pd.DataFrame:
    """Over seeds: how many `runs` succeeded, how many `failed`, and each metric's interval."""
    counted = results.assign(runs=results["error"] == "", failed=results["error"] != "")
    counts = counted.groupby(CELL, dropna=False, sort=False)[["runs", "failed"]].sum()
    means = mean_and_interval(results, CELL, [*USUAL, *further_metrics(results)])
    return counts.reset_index().merge(means, on=CELL)


def further_metrics(table: pd.DataFrame) -> list[str]:
    """The columns that the sweep file's `metrics` added."""
    usual = {*CELL, "seed", *USUAL, *CURVE, "warnings", "error"}
    return [name for name in table if name not in usual]


def mean_and_interval(table: pd.DataFrame, by: list[str], metrics: list[str]) -> pd.DataFrame:
    """Each metric's mean, and under `NAME_ci95` the half-width of its Student interval."""
    groups = table.astype(dict.fromkeys(metrics, float)).groupby(by, dropna=False, sort=False)
    half = groups[metrics].sem() * stats.t.ppf(0.975, groups[metrics].count() - 1)
    both = pd.concat([groups[metrics].mean(), half.add_suffix("_ci95")], axis=1)
    return both[[name + end for name in metrics for end in ("", "_ci95")]].reset_index()


def varying(table: pd.DataFrame, columns: Iterable[str]) -> list[str]:
    return [column for column in columns if table[column].nunique() > 1]


def _labels(settings: pd.DataFrame) -> pd.Series:
    """A name for each contender, made of what sets it apart from the others."""
    fitted = settings["method"] != "empty"
    shown = varying(settings[fitted], CONTENDER) or ["method"]
    parts = settings.assign(about="about " + settings["about"])[shown]
    parts = parts.replace({"none": "no experiments"})
    names = [", ".join(filter(None, row)) for row in parts.itertuples(index=False)]
    return pd.Series(np.where(fitted, [name or "default" for name in names], "empty graph"))


def _cell(value: Any) -> Any:
    """A table of options as one piece of text."""
    if isinstance(value, dict):
        return " ".join(f"{key}={json.dumps(each)}" for key, each in sorted(value.items()))
    return value
