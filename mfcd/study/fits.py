"""A study's posterior, fitted when the data have changed and otherwise taken from the cache."""

from contextlib import suppress

from mfcd.fitting import posterior_of
from mfcd.journal import Journal, Ledger, Record
from mfcd.options import OwnMethod
from mfcd.posterior import Posterior, State, readable, restore
from mfcd.profiling import step
from mfcd.study.terms import StudyTerms
from mfcd.study.uncertainty import uncertainty

# A fit continues the posterior behind the last plan, and not the last one that was looked at, so
# that looking at a study between two results does not change what it suggests.
_LATEST, _PLANNED = "latest", "planned"


class Fits:
    def __init__(self, journal: Journal[StudyTerms], function: OwnMethod | None) -> None:
        self.function = function
        self._journal = journal
        # With the ledger and its revision. After a rollback, another ledger counts anew.
        self._held: tuple[Ledger, int, Posterior] | None = None

    def current(self) -> Posterior:
        ledger = self._journal.sync()
        if self._held and self._held[:2] == (ledger, ledger.revision):
            return self._held[2]
        if posterior := self._restore():
            return posterior
        earlier = self._cached(_PLANNED)
        posterior = self.fit(earlier.arrays if earlier else None)
        with suppress(OSError):  # a read-only study can still be looked at
            self.keep()
        return posterior

    def fit(self, warm: State | None = None) -> Posterior:
        with self._journal.store.reading():
            ledger, terms = self._journal.sync(), self._journal.terms
            revision, samples = ledger.revision, ledger.samples()
        posterior = posterior_of(terms.layout, samples, self.function, warm)
        self._held = ledger, revision, posterior
        return posterior

    @step("store")
    def keep(self, planned: bool = False) -> None:
        """Store the posterior in hand, and its point in the history."""
        assert self._held
        _, revision, posterior = self._held
        store, body = self._journal.store, {"revision": revision}
        with self._journal.writing() as ledger:
            if planned and store.has_cached(_LATEST, body):
                store.rename_cached(_LATEST, _PLANNED)
            elif not (planned and store.has_cached(_PLANNED, body)):
                state = Record("posterior", body, posterior.state())
                store.cache(_PLANNED if planned else _LATEST, state)
            if revision not in history(ledger):
                point = {"cost": ledger.spent, "uncertainty": uncertainty(posterior)}
                store.append(Record("fit", body | point))

    def _cached(self, name: str) -> Record | None:
        """The store passes over a damaged entry, and this over one of another model's making."""
        cached, method = self._journal.store.cached(name), self._journal.terms.options.method
        return cached if cached and readable(method, cached.arrays) else None

    @step("restore")
    def _restore(self) -> Posterior | None:
        with self._journal.store.reading():
            ledger, terms = self._journal.sync(), self._journal.terms
            store, body = self._journal.store, {"revision": ledger.revision}
            for name in (_PLANNED, _LATEST):
                if store.has_cached(name, body) and (cached := self._cached(name)):
                    data = terms.layout.dataset(ledger.samples())
                    posterior = restore(data, terms.knowledge, terms.options.method, cached.arrays)
                    self._held = ledger, ledger.revision, posterior
                    return posterior
        return None


def history(ledger: Ledger) -> dict[int, tuple[float, float]]:
    """For each revision that was fitted, the cost spent until then and the uncertainty."""
    points = (record.body for record in ledger.notes["fit"])
    return {point["revision"]: (point["cost"], point["uncertainty"]) for point in points}
