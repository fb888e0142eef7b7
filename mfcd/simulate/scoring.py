"""Score a posterior against the system that it describes."""

from collections.abc import Callable, Sequence
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from mfcd.core.errors import InputError, position
from mfcd.core.imports import described, name_of
from mfcd.design import Space
from mfcd.posterior import Posterior
from mfcd.posterior.base import likely_graph
from mfcd.simulate import metrics
from mfcd.simulate.oracles import Oracle, ask_oracle

HELD_OUT = 10  # experiments whose mean outcome the posterior has to predict
TRUE_SAMPLES = 200  # behind each true mean
PARTICLES, SAMPLES = 64, 16  # behind each predicted mean
SID_GRAPHS = 16  # behind the posterior's mean SID

USUAL = [
    *("edges", "spent", "experiments", "expected_shd", "shd", "auprc"),
    *("calibration_error", "rmse", "mae", "seconds"),
]
Metric = Callable[[Posterior, Any], float]  # of a fit and the oracle


class Further:
    """The scores that are computed only on request: some by name, and the user's functions."""

    def __init__(self, asked: Sequence[str | Metric]) -> None:
        if not isinstance(asked, list | tuple):
            raise InputError(f"metrics must be a list, not {asked!r}")
        self._own: dict[str, Metric] = {}
        self.names: list[str] = []
        for each in asked:
            name = name_of(each) if callable(each) else each
            if name in (*USUAL, "cost", *self.names):
                raise InputError(f"metrics: there is already one called {name!r}")
            if callable(each):
                self._own[name] = each
            else:
                position("metric", each, ["sid", "cpu_seconds"])
            self.names.append(name)
        if "sid" in asked:
            metrics.sid(*np.zeros((2, 2, 2)))  # so that a missing gadjid shows before any fit

    def scores(
        self,
        posterior: Posterior | None,
        oracle: Oracle,
        truth: pd.DataFrame | None,
        cpu_seconds: float,
    ) -> dict[str, float]:
        """Without a posterior, those of the empty graph."""

        def score(name: str) -> float:
            if name in self._own:
                return np.nan if posterior is None else self._call(name, posterior, oracle)
            if name == "cpu_seconds":
                return cpu_seconds
            return np.nan if truth is None else _mean_sid(posterior, truth)

        return {name: score(name) for name in self.names}

    def _call(self, name: str, posterior: Posterior, oracle: Oracle) -> float:
        try:
            return float(self._own[name](posterior, oracle))
        except Exception as error:
            raise InputError(f"the metric {name} gave no number: {described(error)}") from error


def _mean_sid(posterior: Posterior | None, truth: pd.DataFrame) -> float:
    if posterior is None:
        return metrics.sid(np.zeros(truth.shape), truth)
    true = truth.loc[posterior.variables, posterior.variables]
    return float(np.mean([metrics.sid(each, true) for each in posterior.sample_graphs(SID_GRAPHS)]))


def score_graph(posterior: Posterior, truth: Any) -> dict[str, float]:
    summary = nx.to_pandas_adjacency(likely_graph(posterior), posterior.variables)
    return _graph_scores(posterior.edge_probabilities(), summary, truth)


def score_predictions(
    posterior: Posterior, space: Space, oracle: Oracle, known: dict[Any, pd.Series], *stream: int
) -> dict[str, float]:
    """Errors in the mean of every other variable, under random experiments on the real system.

    The experiments depend on `stream` and `space` alone, so all methods face the same ones.
    `known` keeps their true means for the next call with this oracle and stream.
    """
    names, real = posterior.variables, posterior.data.fidelities[-1]
    random = np.random.default_rng(stream)
    settings, observed = np.full((2, HELD_OUT, len(names)), np.nan)
    for test, row in enumerate(np.resize(random.permutation(len(space.variables)), HELD_OUT)):
        target, doses = space.variables[row], space.doses[row]
        anywhere = random.uniform(space.low[row], space.high[row])
        settings[test, target] = value = anywhere if doses is None else random.choice(doses)
        if (key := (test, target, value)) not in known:
            rows = ask_oracle(oracle, TRUE_SAMPLES, {names[target]: value}, real, *stream, test + 1)
            known[key] = rows[names].mean()
        observed[test] = known[key]
        observed[test, target] = np.nan
    outcomes = posterior.simulator(PARTICLES, 0)(settings, SAMPLES, 0)
    predicted = outcomes.mean(axis=(1, 2))
    return {"rmse": metrics.rmse(predicted, observed), "mae": metrics.mae(predicted, observed)}


def score_empty_graph(truth: pd.DataFrame) -> dict[str, float]:
    """What guessing that there is no edge scores. It predicts nothing."""
    nothing = np.zeros(truth.shape)
    scores = _graph_scores(nothing, nothing, truth.loc[truth.columns])
    return {"edges": int(truth.to_numpy().sum()), "spent": 0.0, "experiments": 0} | scores


def _graph_scores(probabilities: Any, summary: Any, truth: Any) -> dict[str, float]:
    return {
        "expected_shd": metrics.expected_shd(probabilities, truth),
        "shd": metrics.expected_shd(summary, truth),
        "auprc": metrics.auprc(probabilities, truth),
        "calibration_error": metrics.calibration_error(probabilities, truth),
    }
