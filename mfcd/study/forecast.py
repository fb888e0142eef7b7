"""What a budget is expected to settle, found by rehearsing the study.

Each rehearsal takes one model from the posterior for the truth, and then plans, simulates and
refits on a copy of the study. So it counts all that a real run would learn, under any strategy.
"""

import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd

from mfcd import design
from mfcd.activity import counted
from mfcd.core.errors import MfcdWarning
from mfcd.core.fidelity import declared_noise
from mfcd.journal import Journal, Request
from mfcd.options import OwnMethod
from mfcd.posterior import Posterior
from mfcd.study import planning
from mfcd.study.amending import amendment
from mfcd.study.fits import Fits
from mfcd.study.terms import StudyTerms
from mfcd.study.uncertainty import uncertainty
from mfcd.tables import Samples

UNTRIED_NOISE = 0.1  # standard deviations, as the planner assumes of a fidelity that has no data


def forecast(
    journal: Journal[StudyTerms],
    posterior: Posterior,
    function: OwnMethod | None,
    strategy: str | design.Strategy,
    budget: float,
    rounds: int,
    draws: int,
) -> pd.DataFrame:
    """A row for now and one after each round, averaged over the rehearsals."""
    seeds = np.random.SeedSequence([journal.terms.options.seed, journal.sync().revision])
    with warnings.catch_warnings(action="ignore", category=MfcdWarning):
        steps = pd.DataFrame(
            step
            for seed in counted("rehearsal", seeds.spawn(draws))
            for step in _rehearsal(
                journal, _World(posterior, seed), function, strategy, budget, rounds
            )
        )
    by_round = steps.groupby("round")
    table = by_round.mean().dropna(axis=1)
    table.insert(3, "least", by_round["uncertainty"].min())
    table.insert(4, "most", by_round["uncertainty"].max())
    return table.drop_duplicates("cost", keep="first").reset_index(drop=True)


class _World:
    """One model of the posterior, read by the study's fidelities."""

    def __init__(self, posterior: Posterior, seed: np.random.SeedSequence) -> None:
        self.posterior, self._random = posterior, np.random.default_rng(seed)
        self._simulator = posterior.simulator(1, self._seed())

    def _seed(self) -> int:
        return int(self._random.integers(2**62))

    def run(self, request: Request, terms: StudyTerms, batch: str) -> Samples:
        layout, n = terms.layout, terms.repeats
        settings = np.full(len(layout.variables), np.nan)
        settings[list(request.variables)] = request.values
        soft = ~np.isnan(settings) & layout.always_soft
        if soft.any():
            values = np.array([self._disturbed(settings, soft) for _ in range(n)])
        else:
            values = self._simulator(settings[None], n, self._seed())[0, 0].astype(float)
        hard = np.where(
            layout.treatments, np.nan_to_num(settings) != 0, ~np.isnan(settings) & ~soft
        )
        known = hard | layout.treatments
        values = np.where(known, np.nan_to_num(settings), self._read(values, request.level))
        targets = np.tile(hard, (n, 1)), np.tile(soft, (n, 1))
        return Samples(values, *targets, np.full(n, request.level), np.full(n, batch))

    def _disturbed(self, settings: np.ndarray, soft: np.ndarray) -> np.ndarray:
        """One sample in which the `soft` variables keep their causes and their noise, but are
        shifted, as modelled, from their usual level to the planned one."""
        scaling, data, seed = self.posterior.scaling, self.posterior.data, self._seed()
        own = self._simulator(np.where(soft, np.nan, settings)[None], 1, seed)[0, 0, 0]
        usual = np.nanmedian(data.values[:, soft], axis=0)
        at = np.flatnonzero(soft)
        shift = scaling.to_model(settings[at], at) - scaling.to_model(usual, at)
        moved = settings.copy()
        moved[at] = scaling.to_user(scaling.to_model(own[at], at) + shift, at)
        for v in at:
            if (domain := data.domains[v]).kind != "continuous":
                moved[v] = max(round(moved[v]), 0) if domain.kind == "count" else settings[v]
        return np.asarray(self._simulator(moved[None], 1, seed)[0, 0, 0], float)

    def _read(self, values: np.ndarray, level: int) -> np.ndarray:
        """With the reading noise that is declared, or learned, or else assumed."""
        data = self.posterior.data
        std = np.array(declared_noise(data.fidelities[level], data.variables))
        if level == len(data.fidelities) - 1:
            other = np.zeros(len(std))  # any learned noise is part of what the simulator draws
        elif np.isnan(other := self.posterior.fidelities()["noise_std"].iloc[level]):
            other = UNTRIED_NOISE * np.nan_to_num(pd.DataFrame(data.values).std().to_numpy())
        is_exact = np.array([each.kind != "continuous" for each in data.domains])
        noise = np.where(is_exact | np.isinf(std), 0, np.where(np.isnan(std), other, std))
        errors = noise * self._random.normal(size=values.shape)
        relative = np.exp(np.clip(errors / np.where(data.log, values, np.inf), -5, 5))
        return np.where(
            np.isinf(std), np.nan, np.where(data.log, values * relative, values + errors)
        )


def _rehearsal(
    journal: Journal[StudyTerms],
    world: _World,
    function: OwnMethod | None,
    strategy: str | design.Strategy,
    budget: float,
    rounds: int,
) -> Iterator[dict[str, float]]:
    copy = Journal(journal.store.in_memory(), StudyTerms)
    copy.write(*amendment(copy.terms, copy.sync(), {"budget": None}))
    fits, posterior, terms = Fits(copy, function), world.posterior, copy.terms
    cost, experiments, requests = 0.0, 0, copy.sync().pending
    for step in counted("fit", range(rounds + 1)):
        if step:
            share = budget * step / rounds - cost
            requests = _planned(copy, posterior, strategy, max(share, 0))
            cost, experiments = (
                cost + sum(each.cost for each in requests),
                experiments + len(requests),
            )
        for request in requests:
            batch = f"rehearsed {step}" if terms.options.batch else ""
            copy.answer(request.id, world.run(request, terms, batch))
        if requests:
            posterior = fits.current()
            fits.keep(planned=True)
        now = design.progress(posterior, terms.options.about)
        left = now.uncertainty if isinstance(terms.options.about, dict) else uncertainty(posterior)
        figures = {"uncertainty": left, "open_pairs": now.open_pairs, "width": now.width}
        yield {"round": step, "cost": cost, "experiments": experiments} | figures


def _planned(
    journal: Journal[StudyTerms],
    posterior: Posterior,
    strategy: str | design.Strategy,
    budget: float,
) -> list[Request]:
    try:
        requests, _ = planning.plan(journal, posterior, strategy, budget, None, "auto")
    except design.SettledError:
        return []
    journal.reserve(requests)
    return requests
