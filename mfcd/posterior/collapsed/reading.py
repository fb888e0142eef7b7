"""Whether the real system's own readings have noise that was not declared."""

from dataclasses import replace

import numpy as np

from mfcd.core.fidelity import declared_noise
from mfcd.model.model import Graph, Model
from mfcd.posterior.collapsed import fidelities
from mfcd.posterior.collapsed.choices import likeliest
from mfcd.posterior.collapsed.start import Start

NOISY_PRIOR = 0.05
GRID = (0.1, 0.15, 0.2, 0.3, 0.4, 0.55)  # its typical size, on standardised variables
ROUNDS = 3


def undeclared(model: Model) -> np.ndarray:
    """(d,) bool: the variables whose reading noise on the real system is left to be learned."""
    data = model.samples.whole
    unknown = np.isnan(declared_noise(data.fidelities[-1], data.variables))
    return np.asarray(unknown & ~data.hard.all(axis=0))


def with_noise(start: Start) -> tuple[Model, Graph, float]:
    """The best model with such noise, its graph, and what that gains over the start, in nats."""
    model, graph, explorer = start.model, start.graph, start.explorer
    level, unknown = len(model.cascade.offset) - 1, undeclared(model)
    straight = not (model.curves or model.samples.y)
    real = (model.samples.data.level == level).any()
    if not (unknown.any() and straight and real and model.samples.can_treat_exactly(level, False)):
        return model, graph, -np.inf

    def sized(std: float) -> Model:
        noise = np.where(unknown, std, start.model.cascade.reading_std[level])
        return replace(start.model, cascade=start.model.cascade.at(level, reading_std=noise))

    # Edges stand in for the strongest traces of noise. The weaker ones still show in this graph.
    exact = model.score(graph)
    if not sized(GRID[0]).score(graph) > exact:
        return model, graph, -np.inf
    options = [sized(std) for std in GRID]
    model = options[len(GRID) // 2]
    for _ in range(ROUNDS):
        graph = explorer.best(model, explorer.search(model, [graph] * 2, share=0.1))
        before, model = model, options[likeliest(np.array([each.score(graph) for each in options]))]
        if model is before:
            break
    gain = model.score(graph) - exact + np.log(NOISY_PRIOR / (1 - NOISY_PRIOR) / len(GRID))
    if gain > 0:
        model = fidelities.each_reading_noise(model, graph, level, unknown)
    return model, graph, float(gain)
