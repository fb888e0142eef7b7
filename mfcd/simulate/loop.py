"""One closed loop: a study asks, an oracle answers, until the budget is spent."""

import math
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from mfcd.core.errors import InputError, MfcdWarning
from mfcd.core.fidelity import Fidelity
from mfcd.design import SettledError, Strategy
from mfcd.journal import journal_of
from mfcd.simulate.checks import not_negative, positive, whole
from mfcd.simulate.oracles import Oracle, ask_oracle, paper_fidelities, true_graph
from mfcd.simulate.scoring import Further, Metric, score_graph, score_predictions
from mfcd.study import Study
from mfcd.study.study import copy_of, space_of

REACH = 3  # a variable can be set within this many observed standard deviations of its mean

# Separate streams of noise. What one strategy asks for cannot change what another one is given.
OBSERVATIONS, EXPERIMENTS, HELD_OUT = range(3)


@dataclass(frozen=True)
class Result:
    """The finished `study`, its final `metrics`, and a row of `history` for each fit."""

    study: Study
    metrics: dict[str, float]
    history: pd.DataFrame


@dataclass(frozen=True)
class Start:
    """A study that is fitted to its observations, and the time that this took."""

    oracle: Oracle
    truth: pd.DataFrame | None
    study: Study
    fidelities: Sequence[Fidelity]
    samples: int
    seed: int
    seconds: float
    cpu_seconds: float
    true_means: dict[Any, pd.Series] = field(default_factory=dict)  # which copies share

    def following(self, strategy: str | Strategy) -> "Start":
        """With a copy of the study, so that several strategies can share one first fit."""
        return replace(self, study=copy_of(self.study, strategy))


def run(
    oracle: Oracle,
    *,
    budget: float = 40,
    batch_budget: float | None = None,
    fidelities: Sequence[Fidelity] | None = None,
    observations: int = 1000,
    samples: int = 1,
    seed: int = 0,
    on_round: Callable[[dict[str, float]], object] | None = None,
    metrics: Sequence[str | Metric] = (),
    **options: Any,
) -> Result:
    """Observe the real system, then spend `budget` on experiments of `samples` rows each.

    A round is one experiment or, with `batch_budget`, one of `budget / batch_budget` batches.
    `fidelities` are the paper's unless given. `on_round` gets each row of the history as it is
    made, and the other `options` go to `Study`. Errors are scored if the oracle has an `adjacency`.
    `metrics` are further scores of each fit: "sid", "cpu_seconds", or functions of the posterior
    and the oracle. A study that is aimed at a question ends once that is settled.
    """
    not_negative("budget", budget)
    if batch_budget is not None:
        positive("batch_budget", batch_budget)
    further = Further(metrics)
    fidelities = paper_fidelities() if fidelities is None else fidelities
    start = begin(oracle, fidelities, observations, samples, seed, **options)
    return spend(start, budget, batch_budget, further, on_round)


def begin(
    oracle: Oracle,
    fidelities: Sequence[Fidelity],
    observations: int,
    samples: int,
    seed: int,
    **options: Any,
) -> Start:
    started = time.perf_counter()
    if isinstance(oracle, type) or not callable(getattr(oracle, "sample", None)):
        raise InputError(f"an oracle must be an object with a method sample(), not {oracle!r}")
    if not fidelities or not all(isinstance(each, Fidelity) for each in fidelities):
        raise InputError(f"fidelities must be a list of mfcd.Fidelity, not {fidelities!r}")
    whole("observations", observations, 2)
    table = ask_oracle(
        oracle, observations, {}, fidelities[-1], whole("seed", seed, 0), OBSERVATIONS
    )
    truth = true_graph(oracle, table.columns)
    if "bounds" not in options:
        doses = options.setdefault("doses", getattr(oracle, "doses", {}))
        options["bounds"] = _reach(
            table.drop(columns=[*doses, *options.get("fixed", ())], errors="ignore")
        )
    cpu = time.process_time()
    study = Study(table, fidelities=fidelities, samples=samples, seed=seed, **options)
    times = time.perf_counter() - started, time.process_time() - cpu
    return Start(oracle, truth, study, fidelities, samples, seed, *times)


def spend(
    start: Start,
    budget: float,
    batch_budget: float | None,
    further: Further,
    on_round: Callable[[dict[str, float]], object] | None = None,
) -> Result:
    """Carry on with the start's study, which this changes."""
    started, cpu_seconds = time.perf_counter(), start.cpu_seconds
    oracle, truth, study = start.oracle, start.truth, start.study
    history: list[dict[str, float]] = []
    experiments, posterior = 0, study.posterior
    while True:
        scores = {} if truth is None else score_graph(posterior, truth)
        scores |= further.scores(posterior, oracle, truth, cpu_seconds)
        history.append({"cost": float(study.spent), "experiments": experiments} | scores)
        if on_round:
            on_round(history[-1])
        left = max(budget - study.spent, 0)
        if batch_budget is not None:
            # Rounded, since a third of a budget need not go into it exactly three times.
            batches = math.ceil(round(budget / batch_budget, 9))
            left = min(left, batch_budget) if len(history) <= batches else 0
        cpu_seconds -= time.process_time()
        plan = _ask(study, left, 1 if batch_budget is None else None)
        cpu_seconds += time.process_time()
        if plan.empty:
            break
        results = _answer(start, plan, experiments)
        cpu_seconds -= time.process_time()
        study.tell(results)
        posterior = study.posterior
        cpu_seconds += time.process_time()
        experiments += plan["id"].nunique()

    metrics = {"spent": float(study.spent), "experiments": experiments} | scores
    if truth is not None:
        predictions = score_predictions(
            posterior, space_of(study), oracle, start.true_means, start.seed, HELD_OUT
        )
        metrics = {"edges": int(truth.to_numpy().sum())} | metrics | predictions
    metrics["seconds"] = start.seconds + time.perf_counter() - started
    return Result(study, metrics, pd.DataFrame(history))


def _ask(study: Study, budget: float, n: int | None) -> pd.DataFrame:
    """Whether the next experiment is worth its cost is no question here: the budget is given."""
    with warnings.catch_warnings(action="ignore", category=MfcdWarning):
        try:
            return study.ask(budget, n)
        except SettledError:
            return pd.DataFrame()


def _reach(table: pd.DataFrame) -> dict[str, tuple[float, float]]:
    mean, std = table.mean(numeric_only=True), table.std(numeric_only=True)
    low, high = mean - REACH * std, mean + REACH * std
    return {name: (low[name], high[name]) for name in std.index[std > 0]}


def _answer(start: Start, plan: pd.DataFrame, done: int) -> pd.DataFrame:
    """The plan's results, labelled as a laboratory would label them."""
    oracle, by_name = start.oracle, {each.name: each for each in start.fidelities}
    is_soft = getattr(oracle, "is_soft", lambda variable, value: False)
    journal, answers = journal_of(start.study), []
    ledger, layout = journal.sync(), journal.terms.layout
    for number, (_, asked) in enumerate(plan.drop_duplicates("id").iterrows(), done):
        request, fidelity = ledger.entries[asked["id"]].request, by_name[asked["fidelity"]]
        assert request
        targets = zip(request.variables, request.values, strict=True)
        settings = {layout.variables[at]: layout.shown(at, value) for at, value in targets}
        rows = ask_oracle(
            oracle, start.samples, settings, fidelity, start.seed, EXPERIMENTS, number
        )
        label = ";".join(f"{v} (soft)" if is_soft(v, x) else v for v, x in settings.items())
        answers.append(rows.assign(id=asked["id"], intervention=label, fidelity=fidelity.name))
    return pd.concat(answers, ignore_index=True)
