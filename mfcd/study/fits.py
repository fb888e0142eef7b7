"""A study's posterior, fitted when the data have changed and otherwise taken from the cache."""

from contextlib import suppress

from mfcd.fitting import prior_knowledge
from mfcd.posterior import Posterior, State, infer, readable, restore
from mfcd.study.ledger import Ledger, fit_record
from mfcd.study.store import Record, Store
from mfcd.study.uncertainty import uncertainty
from mfcd.tables import Layout

# A fit starts warm from the posterior behind the last plan, not from the last one looked at, so
# that looking at a study between two results does not change what it suggests.
_LATEST, _PLANNED = "latest", "planned"


class Fits:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._knowledge = prior_knowledge(layout)
        self._held: tuple[int, Posterior] | None = None  # with the revision of its data

    def current(self, ledger: Ledger, store: Store) -> Posterior:
        if self._held and self._held[0] == ledger.revision:
            return self._held[1]
        if posterior := self._restore(ledger, store):
            return posterior
        earlier = self._cached(_PLANNED, store)
        posterior = self.fit(ledger, earlier.arrays if earlier else None)
        with suppress(OSError), store.writing():  # a read-only study can still be looked at
            self.keep(ledger, store)
        return posterior

    def fit(self, ledger: Ledger, warm: State | None = None) -> Posterior:
        options = self._layout.options
        data = self._layout.dataset(ledger.samples())
        posterior = infer(
            data, self._knowledge, options.method, options.seed, warm, **options.method_options
        )
        self._held = ledger.revision, posterior
        return posterior

    def keep(self, ledger: Ledger, store: Store, planned: bool = False) -> None:
        """Store the posterior in hand, and its point in the history."""
        assert self._held
        revision, posterior = self._held
        body = {"revision": revision}
        if planned and store.has_cached(_LATEST, body):
            store.rename_cached(_LATEST, _PLANNED)
        elif not (planned and store.has_cached(_PLANNED, body)):
            state = Record("posterior", body, posterior.state())
            store.cache(_PLANNED if planned else _LATEST, state)
        if revision not in ledger.history:
            store.append(fit_record(revision, ledger.spent, uncertainty(posterior)))

    def _cached(self, name: str, store: Store) -> Record | None:
        """The store passes over a damaged entry, and this over one of another model's making."""
        cached = store.cached(name)
        return cached if cached and readable(self._layout.options.method, cached.arrays) else None

    def _restore(self, ledger: Ledger, store: Store) -> Posterior | None:
        method = self._layout.options.method
        for name in (_PLANNED, _LATEST):
            cached = self._cached(name, store)
            if cached and cached.body["revision"] == ledger.revision:
                data = self._layout.dataset(ledger.samples())
                posterior = restore(data, self._knowledge, method, cached.arrays)
                self._held = ledger.revision, posterior
                return posterior
        return None
