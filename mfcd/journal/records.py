"""What the log holds. This is the stored format: kinds of record may be added, but never changed.

The first record holds the settings. Variables and fidelities are positions in the settings' lists.

    data    arrays values, hard, soft, level, batch: the first table. With `adds`, more of it
    labels  labels: {variable's name: all its labels so far}. Its values are positions in that list.
            A treatment's first label is its control
    ask     experiments: [{id, variables, values, level, cost, notes, observations}]
    tell    outcomes: [{id, state, cost, rows}], and their rows in that order, as in `data`.
            An outcome replaces any earlier one of its id, which stays in the log
    amend   settings, which replace the earlier ones; changes: {option: [before, after]};
            refit: whether they bear on the model. Where they change how rows are held, the
            records `data`, `ask` and `tell` follow and state everything again

Notes, which the ledger keeps for its client without reading them:

    fit     revision, cost, uncertainty: a point of a study's history
    prior   names; arrays anchors, moments, box: an optimisation's prior for one set of variables
    best    id, told, intervention, value: an optimisation's best once that experiment had finished,
            which it did in the record at position `told`

`migration` has the records of format 1.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

import numpy as np

from mfcd.journal.encoding import Record
from mfcd.tables import Samples
from mfcd.tables.categories import Labels

State = Literal["pending", "done", "failed", "cancelled", "extra"]
NOTES = ("fit", "prior", "best")


@dataclass(frozen=True)
class Request:
    """An experiment as it was planned. It sets any number of variables; a control sets none."""

    id: int
    variables: Sequence[int]
    values: Sequence[float]
    level: int
    cost: float
    notes: Mapping[str, Any] = field(default_factory=dict)  # what the planner expects of it
    observations: int = 0  # above 0, it asks for so many observed rows


@dataclass(frozen=True, eq=False)
class Entry:
    """An experiment as it stands. Data that nobody asked for have no request."""

    id: int
    state: State
    cost: float  # reserved while pending, then charged
    samples: Samples | None = None
    request: Request | None = None


def real_samples(values: np.ndarray, hard: np.ndarray | None = None) -> Samples:
    """Rows of the only fidelity, in no batch."""
    none, rows = np.zeros(values.shape, bool), len(values)
    hard = none if hard is None else hard
    return Samples(values, hard, none, np.zeros(rows, np.intp), np.full(rows, ""))


def readings_of(variables: Sequence[str], columns: Sequence[str], rows: np.ndarray) -> Samples:
    """Rows of some `columns`, all of which were set but the last."""
    at = [variables.index(name) for name in columns]
    values = np.full((len(rows), len(variables)), np.nan)
    hard = np.zeros(values.shape, bool)
    values[:, at], hard[:, at[:-1]] = rows, True
    return real_samples(values, hard)


def data_record(samples: Samples, adds: bool = False) -> Record:
    return Record("data", _now() | {"adds": adds}, vars(samples))


def labels_record(labels: Labels) -> Record:
    return Record("labels", {"labels": labels})


def ask_record(requests: Iterable[Request]) -> Record:
    return Record("ask", _now() | {"experiments": list(map(asdict, requests))})


def tell_record(entries: Sequence[Entry]) -> Record:
    outcomes = [
        {
            "id": int(each.id),
            "state": each.state,
            "cost": each.cost,
            "rows": len(each.samples or ()),
        }
        for each in entries
    ]
    parts = [each.samples for each in entries if each.samples]
    return Record(
        "tell", _now() | {"outcomes": outcomes}, vars(Samples.join(parts)) if parts else {}
    )


def amend_record(
    settings: Mapping[str, Any], changes: Mapping[str, Sequence[Any]], refit: bool
) -> Record:
    shown = json.loads(json.dumps(changes, default=repr))  # an option may be a function
    return Record("amend", _now() | {"settings": settings, "changes": shown, "refit": refit})


def _now() -> dict[str, Any]:
    return {"time": datetime.now(UTC).isoformat(timespec="seconds")}
