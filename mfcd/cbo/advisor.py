"""The search, kept up to date with an optimisation's journal."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import astuple
from pathlib import Path

import numpy as np
import pandas as pd

from mfcd.cbo import beliefs, evidence, observing
from mfcd.cbo.evidence import Trial
from mfcd.cbo.problem import Names, Setting
from mfcd.cbo.result import Result, history
from mfcd.cbo.search import Search
from mfcd.cbo.terms import OptimizerTerms
from mfcd.journal import Journal, Ledger, Record, Request

# The best after each `tell` takes a fit, which waits until a plan or the result is wanted. Only so
# many are then made up for.
_BACKLOG = 32


class Advisor:
    def __init__(self, journal: Journal[OptimizerTerms]) -> None:
        self.journal = journal
        # With the terms and the observations that its priors rest on.
        self._fitted: tuple[OptimizerTerms, np.ndarray, Search] | None = None

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_fitted": None}

    @property
    def sets(self) -> dict[Names, float]:
        return {tuple(names): weight for names, weight in self.journal.sync().settings["sets"]}

    @property
    def is_inert(self) -> bool:
        """Whether nothing that can be set is believed to affect the target."""
        return len(self.journal.sync().settings["inert"]) == len(self.journal.terms.problem.levers)

    def trials(self) -> list[Trial]:
        return evidence.trials(self.journal.sync(), self.journal.terms)

    def ask(
        self,
        budget: float,
        n: int | None,
        may_observe: bool,
        controls: bool = True,
        output: Path | None = None,
    ) -> list[Request]:
        """Plan experiments and reserve them."""
        with self.journal.writing() as ledger:
            terms, finished, budget = (
                self.journal.terms,
                self.trials(),
                min(budget, self.journal.left),
            )
            self._note_bests(finished)
            search, pending = self._search(finished), ledger.pending
            requests = []
            if may_observe and not any(r.observations for r in pending + ledger.requests("failed")):
                requests += self._observation(ledger)
            while n is None or len(requests) < n:
                waiting = [each for each in pending + requests if not each.observations]
                avoid = [terms.setting(each.variables, each.values) for each in waiting]
                avoid += [] if controls else [{}]
                found = search.suggest(budget - sum(each.cost for each in requests), avoid)
                if found is None:
                    break
                notes = {"predicted": found.mean, "predicted_std": found.std}
                id = ledger.next_id + len(requests)
                requests.append(terms.request(id, found.intervention, notes))
            self.journal.reserve(requests, output)
        return requests

    def result(self) -> Result:
        finished, problem = self.trials(), self.journal.terms.problem
        bests = self._note_bests(finished)
        best = self._search(finished).best()
        setting, mean, std = ({}, math.nan, math.nan) if best is None else astuple(best)
        past, spent = history(finished, bests, problem), self.journal.sync().spent
        return Result(problem.target, problem.shown(setting), mean, std, spent, past)

    def _note_bests(self, finished: Sequence[Trial]) -> dict[int, tuple[Setting, float]]:
        """The best after each `tell`, by the id of its last experiment."""
        ledger = self.journal.sync()
        notes = {record.body["id"]: record.body for record in ledger.notes["best"]}
        ends = {ledger.finished[trial.id]: count for count, trial in enumerate(finished, 1)}
        new = []
        for told, count in list(ends.items())[-_BACKLOG:]:
            id = finished[count - 1].id
            is_noted = (
                id in notes and notes[id].get("told", told) == told
            )  # and not corrected since
            if not is_noted and (best := self._search(finished[:count]).best()):
                found = {"intervention": best.intervention, "value": best.mean}
                notes[id] = {"id": id, "told": told} | found
                new.append(Record("best", notes[id]))
        if new:
            with suppress(OSError), self.journal.writing():  # a read-only file can be looked at
                for record in new:
                    self.journal.store.append(record)
        return {id: (note["intervention"], note["value"]) for id, note in notes.items()}

    def _observation(self, ledger: Ledger) -> list[Request]:
        """The ε rule. The draw follows from the log alone, so reopening changes nothing."""
        terms, most, id = self.journal.terms, ledger.settings["max_observations"], ledger.next_id
        rows, names = evidence.observations(ledger, terms), tuple(terms.problem.levers)
        unit = terms.problem.to_unit(names, rows[:, [terms.variables.index(n) for n in names]])
        draw = np.random.default_rng([ledger.settings["seed"], id]).random()
        if draw >= observing.observing_probability(unit, most):
            return []
        return [Request(id, [], [], 0, 0.0, observations=min(observing.ROWS, most - len(rows)))]

    def _search(self, finished: Sequence[Trial]) -> Search:
        """The search, given these trials. New observations refit every prior."""
        ledger, terms = self.journal.sync(), self.journal.terms
        settings, rows = ledger.settings, evidence.observations(ledger, terms)
        held = self._fitted
        if not (held and held[0] is terms and np.array_equal(held[1], rows, equal_nan=True)):
            table = pd.DataFrame(rows, columns=terms.variables)
            prior = beliefs.priors(ledger, self.journal.store.settings, terms.problem, table)
            least_noise = {tuple(names): std for names, std in settings["sample_std"]}
            noise_std, seed = settings["noise_std"], settings["seed"]
            search = Search(terms.problem, self.sets, prior, table, noise_std, least_noise, seed)
            held = self._fitted = terms, rows, search
        # Among earlier results on variables with no effect, the best is only the luckiest.
        earlier, own = evidence.earlier(ledger, terms), evidence.readings(finished, {})
        barred = {
            names for names in earlier if names not in own and {*names} <= {*settings["inert"]}
        }
        failed = [t.intervention for t in finished if t.state == "failed" and not t.is_observing]
        held[2].update(evidence.readings(finished, earlier), barred, failed)
        return held[2]
