"""Score a posterior against the system that it describes."""

from typing import Any

import networkx as nx
import numpy as np

from mfcd.design import Space
from mfcd.posterior import Posterior
from mfcd.posterior.base import likely_graph
from mfcd.simulate import metrics
from mfcd.simulate.oracles import Oracle, System, ask_oracle

HELD_OUT = 10  # experiments whose mean outcome the posterior has to predict
TRUE_SAMPLES = 200  # behind each true mean
PARTICLES, SAMPLES = 64, 16  # behind each predicted mean


def score_graph(posterior: Posterior, truth: Any) -> dict[str, float]:
    summary = nx.to_pandas_adjacency(likely_graph(posterior), posterior.variables)
    return _graph_scores(posterior.edge_probabilities(), summary, truth)


def score_predictions(
    posterior: Posterior, space: Space, oracle: Oracle, *stream: int
) -> dict[str, float]:
    """Errors in the mean of every other variable, under random experiments on the real system.

    The experiments depend on `stream` and `space` alone, so all methods face the same ones.
    """
    names, real = posterior.variables, posterior.data.fidelities[-1]
    random = np.random.default_rng(stream)
    settings, observed = np.full((2, HELD_OUT, len(names)), np.nan)
    for test, row in enumerate(np.resize(random.permutation(len(space.variables)), HELD_OUT)):
        target, doses = space.variables[row], space.doses[row]
        anywhere = random.uniform(space.low[row], space.high[row])
        settings[test, target] = value = anywhere if doses is None else random.choice(doses)
        rows = ask_oracle(oracle, TRUE_SAMPLES, {names[target]: value}, real, *stream, test + 1)
        observed[test] = rows[names].mean()
        observed[test, target] = np.nan
    outcomes = posterior.simulator(PARTICLES, 0)(settings, SAMPLES, 0)
    predicted = outcomes.mean(axis=(1, 2))
    return {"rmse": metrics.rmse(predicted, observed), "mae": metrics.mae(predicted, observed)}


def score_empty_graph(system: System) -> dict[str, float]:
    """What guessing that there is no edge scores. It predicts nothing."""
    nothing = np.zeros(system.adjacency.shape)
    scores = _graph_scores(nothing, nothing, system.adjacency)
    return {"edges": int(system.adjacency.sum()), "spent": 0.0, "experiments": 0} | scores


def _graph_scores(probabilities: Any, summary: Any, truth: Any) -> dict[str, float]:
    return {
        "expected_shd": metrics.expected_shd(probabilities, truth),
        "shd": metrics.expected_shd(summary, truth),
        "auprc": metrics.auprc(probabilities, truth),
        "calibration_error": metrics.calibration_error(probabilities, truth),
    }
