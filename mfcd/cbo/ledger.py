"""An optimisation's experiments and observations, replayed from its store's log.

The log is the stored format, so a kind of record may be added but never changed:

  observations  arrays: rows (n, variables), NaN where not measured
  earlier       names; arrays: rows, of those variables' values and then the target
  prior         names; arrays: anchors, moments, box (see Prior; by default the first ranges)
  trials        trials: Trial's fields, each replacing any earlier one with that id
  best          id, intervention, value: the best once that trial had finished
"""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace

import numpy as np

from mfcd.cbo.prior import Prior
from mfcd.cbo.problem import Names, Problem, Setting
from mfcd.core.errors import InputError
from mfcd.study.store import Record, Store


@dataclass(frozen=True)
class Trial:
    id: int
    intervention: Setting  # sorted by name
    cost: float
    state: str = "pending"  # or done, failed, cancelled
    readings: list[float] = field(default_factory=list)
    observations: int = 0  # above 0, this asks for so many observed rows instead
    predicted: float = math.nan
    predicted_std: float = math.nan

    def withdrawn(self, failed: bool) -> "Trial":
        return replace(self, state="failed" if failed else "cancelled", readings=[])


class Ledger:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.trials: dict[int, Trial] = {}  # the finished ones in the order that they finished
        self.observations = np.empty((0, len(store.settings["variables"])))
        self.earlier: dict[Names, np.ndarray] = {}  # results that came at no cost
        self.priors: dict[Names, Prior] = {}
        self.best: dict[int, tuple[Setting, float]] = {}
        self._replayed = 0

    def sync(self) -> None:
        """Catch up with the log. Never call it after appending within a transaction, which could
        still be rolled back."""
        for record in self.store.read(self._replayed):
            self._apply(record)
            self._replayed += 1

    def _apply(self, record: Record) -> None:
        body, arrays = record.body, record.arrays
        if record.kind == "observations":
            self.observations = np.vstack([self.observations, arrays["rows"]])
        elif record.kind == "earlier":
            self.earlier[tuple(body["names"])] = arrays["rows"]
        elif record.kind == "prior":
            names, box = tuple(body["names"]), arrays.get("box")
            if box is None:
                box = Problem.from_stored(self.store.settings["problem"]).box(names)
            self.priors[names] = Prior(arrays["anchors"], arrays["moments"], box)
        elif record.kind == "trials":
            for fields in body["trials"]:
                self.trials.pop(fields["id"], None)
                self.trials[fields["id"]] = Trial(**fields)
        elif record.kind == "best":
            self.best[body["id"]] = body["intervention"], body["value"]
        else:
            raise InputError(f"{self.store.path} was written by a newer release of mfcd")

    def write(self, trials: list[Trial]) -> None:
        if trials:
            self.store.append(Record("trials", {"trials": list(map(asdict, trials))}))

    @property
    def next_id(self) -> int:
        return max(self.trials, default=0) + 1

    def having(self, *states: str) -> list[Trial]:
        return [trial for trial in self.trials.values() if trial.state in states]

    @property
    def spent(self) -> float:
        return float(sum(trial.cost for trial in self.having("done", "failed")))

    def readings(self, more: Sequence[Trial] = ()) -> dict[Names, np.ndarray]:
        return group_readings([*self.having("done"), *more], self.earlier)


def group_readings(
    trials: list[Trial], start: dict[Names, np.ndarray] | None = None
) -> dict[Names, np.ndarray]:
    """Per set, rows of its variables' values and then the target."""
    parts: dict[Names, list] = {names: [rows] for names, rows in (start or {}).items()}
    for trial in trials:
        if trial.readings:
            rows = [[*trial.intervention.values(), reading] for reading in trial.readings]
            parts.setdefault(tuple(trial.intervention), []).append(rows)
    return {names: np.vstack(each) for names, each in parts.items()}


def observations_record(rows: np.ndarray) -> Record:
    return Record("observations", {}, {"rows": rows})


def earlier_record(names: Names, rows: np.ndarray) -> Record:
    return Record("earlier", {"names": names}, {"rows": rows})


def prior_record(names: Names, prior: Prior) -> Record:
    arrays = {"anchors": prior.anchors, "moments": prior.moments, "box": prior.box}
    return Record("prior", {"names": names}, arrays)


def best_record(id: int, intervention: Setting, value: float) -> Record:
    return Record("best", {"id": id, "intervention": intervention, "value": value})
