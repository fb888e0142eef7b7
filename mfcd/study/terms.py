"""How a study reads and prices results."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mfcd.core.errors import InputError
from mfcd.fitting import prior_knowledge
from mfcd.journal import Entry, Ledger, Request, Results, Rows, Terms
from mfcd.journal.results import some
from mfcd.options import StudyOptions
from mfcd.study.laboratory import Laboratory
from mfcd.study.suspects import suspect_rows
from mfcd.tables import Layout, Samples


class StudyTerms(Terms):
    planned = {"intervention": object, "value": float, "fidelity": object, "cost": float}
    noted = {"information": float, "settles": object}

    def __init__(self, ledger: Ledger) -> None:
        settings = ledger.settings
        self.options = StudyOptions.check(settings["options"])
        self.layout = Layout(settings["variables"], self.options, settings["unused"], ledger.labels)
        assert ledger.first
        self.laboratory = Laboratory(self.layout, self.options, ledger.first)
        self.knowledge = prior_knowledge(self.layout)
        self.columns = self.layout.columns
        self.budget, self.repeats = self.options.budget, self.options.samples
        self.former_names = settings.get("former_names", {})

    def price(self, samples: Samples) -> float:
        return self.laboratory.price(samples)

    def check_table(self, frame: pd.DataFrame) -> None:
        if (
            "predicted_std" in frame.attrs["others"]
            and self.layout.label(frame, "id").notna().any()
        ):
            raise InputError(
                "this is a plan of an optimisation, whose ids are not the study's; tell it to the "
                "optimisation's file, or clear its ids to add the rows as extra data"
            )

    def accept(self, rows: Rows) -> np.ndarray:
        layout = self.layout
        # A plan says what was applied. Other rows would pass for controls without the column.
        unplanned = (rows.ran & (rows.ids == 0)).any()
        self._require(rows, layout.treatments & unplanned, "treatment was not applied")
        readings = layout.measured[rows.levels] & ~rows.hard & ~layout.treatments
        self._require(rows, readings[rows.ran].any(axis=0), "variable was not measured")
        return rows.values

    def _require(self, rows: Rows, expected: np.ndarray, excuse: str) -> None:
        for at in np.flatnonzero(expected & ~rows.present)[:1]:
            others = rows.frame.attrs["others"]
            hint = f" (it has {some(others)})" if others else ""
            raise InputError(
                f"the table has no column {self.layout.variables[at]!r}{hint}; "
                f"if that {excuse}, add its column and leave it blank"
            )

    def unasked(self, samples: Samples, costs: np.ndarray, first_id: int) -> list[Entry]:
        return [Entry(first_id, "extra", float(np.nansum(costs)), samples)]

    def shown_notes(self, request: Request) -> Mapping[str, Any]:
        names = self.layout.variables
        edges = (f"{names[cause]} -> {names[effect]}" for cause, effect in request.notes["settles"])
        return {**request.notes, "settles": "; ".join(edges)}

    def review(self, told: Sequence[Entry], results: Results, ledger: Ledger) -> Iterable[str]:
        unnamed = (results.samples.batch == "") & (results.states == "done")
        if "batch" in self.columns and unnamed.any():
            yield (
                f"the batch column {self.columns['batch']!r} is blank in {unnamed.sum():,} of "
                "these rows. All rows without a batch count as one, so drift between them passes "
                "for effects. Name their batch, and tell them again under their ids with --correct "
                "(`correct=True`)"
            )
        yield from suspect_rows(told, results, ledger, self.layout, self.laboratory.knocked_down)


def stored_settings(layout: Layout) -> dict[str, Any]:
    options = layout.options.model_dump(mode="json")
    return {"variables": layout.variables, "unused": layout.unused, "options": options}
