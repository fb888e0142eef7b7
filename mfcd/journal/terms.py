"""All that a journal needs to know of its client, a study or an optimisation."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mfcd.journal.ledger import Ledger
from mfcd.journal.records import Entry, Request
from mfcd.tables import Layout, Samples
from mfcd.tables.categories import Labels


@dataclass(frozen=True, eq=False)
class Rows:
    """A table's n rows of d variables, with the plan filled in where cells were left blank."""

    frame: pd.DataFrame
    present: np.ndarray  # (d,) bool: the variables that the table has a column for
    ids: np.ndarray  # (n,), 0 for a row without one
    ran: np.ndarray  # (n,) bool: neither failed nor cancelled
    values: np.ndarray  # (n, d)
    hard: np.ndarray  # (n, d) bool
    soft: np.ndarray  # (n, d) bool
    levels: np.ndarray  # (n,), -1 where blank
    requests: Sequence[Request]  # those that the ids name


@dataclass(frozen=True, eq=False)
class Results:
    """The rows of a table that say something. Rows of a plan that were left blank are not here."""

    frame: pd.DataFrame  # the whole table
    samples: Samples
    ids: np.ndarray  # 0 for a row without one
    states: np.ndarray
    costs: np.ndarray  # NaN where blank
    no_fidelity: np.ndarray  # bool: the row names none, and so has the last
    labels: Labels  # the journal's, and after them any that these rows bring


class Terms(ABC):
    """How results are read and priced, under one version of the settings."""

    layout: Layout
    columns: Mapping[str, str]  # the name of each label's column: the layout's and the notes'
    planned: Mapping[str, type]  # the labels that say what to run, each with its type
    noted: Mapping[str, type]  # the labels that say what the planner expects
    budget: float | None
    repeats = 1  # rows of a form for each experiment
    takes_new_labels = True
    former_names: Mapping[str, str] = {}  # of fidelities, as older forms have them

    @abstractmethod
    def price(self, samples: Samples) -> float:
        """What it costs today to run the experiment that gave these rows."""

    @abstractmethod
    def check_table(self, frame: pd.DataFrame) -> None:
        """Refuse a table that is not meant for this client, before its rows are read."""

    @abstractmethod
    def accept(self, rows: Rows) -> np.ndarray:
        """The values to keep, with NaN for others. Refuses rows that make no sense here."""

    @abstractmethod
    def unasked(self, samples: Samples, costs: np.ndarray, first_id: int) -> list[Entry]:
        """The entries for rows without an id, whose stated `costs` are NaN where blank."""

    def shown_notes(self, request: Request) -> Mapping[str, Any]:
        return request.notes

    def review(self, told: Sequence[Entry], results: Results, ledger: Ledger) -> Iterable[str]:
        """Remarks on entries that have just been recorded."""
        return ()
