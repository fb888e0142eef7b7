"""Whether the real system's own readings have noise that was not declared."""

from dataclasses import replace

import numpy as np

from mfcd.core.fidelity import declared_noise
from mfcd.model.model import Graph, Model
from mfcd.posterior.collapsed import fidelities
from mfcd.posterior.collapsed.choices import likeliest
from mfcd.posterior.collapsed.start import Start
from mfcd.profiling import step

NOISY_PRIOR = 0.05
GRID = (0.1, 0.15, 0.2, 0.3, 0.4, 0.55)  # its typical size, on standardised variables
ROUNDS = 3


def undeclared(model: Model) -> np.ndarray:
    """(d,) bool: the variables whose reading noise on the real system is left to be learned."""
    data = model.samples.whole
    unknown = np.isnan(declared_noise(data.fidelities[-1], data.variables))
    return np.asarray(unknown & ~data.hard.all(axis=0))


@step("reading noise")
def shows(model: Model, graph: Graph) -> bool:
    """Whether a little of such noise would explain the data better. A graph's false edges stand in
    for the strongest traces of it, but the weaker ones remain."""
    samples, level = model.samples, len(model.cascade.offset) - 1
    if model.curves or samples.y or not (samples.data.level == level).any():
        return False
    if not (undeclared(model).any() and samples.can_treat_exactly(level, False)):
        return False
    return _sized(model, GRID[0]).score(graph) > model.score(graph)


@step("reading noise")
def with_noise(start: Start) -> tuple[Model, Graph, float]:
    """The best model with such noise, its graph, and what that gains over the start, in nats."""
    options, explorer = [_sized(start.model, std) for std in GRID], start.explorer
    model, graph = options[len(GRID) // 2], start.graph
    for _ in range(ROUNDS):
        graph = explorer.best(model, explorer.search(model, [graph] * 2, share=0.1))
        scores = np.array([each.score(graph) for each in options])
        scores[np.isnan(scores)] = -np.inf  # rounding spoils them beside an enormous reading
        before, model = model, options[likeliest(scores)]
        if model is before:
            break
    gain = scores.max() - start.model.score(start.graph)
    gain += np.log(NOISY_PRIOR / (1 - NOISY_PRIOR) / len(GRID))
    if gain > 0:
        level = len(model.cascade.offset) - 1
        model = fidelities.each_reading_noise(model, graph, level, undeclared(model))
    return model, graph, float(gain)


def _sized(model: Model, std: float) -> Model:
    noise = np.where(undeclared(model), std, model.cascade.reading_std[-1])
    return replace(model, cascade=model.cascade.at(-1, reading_std=noise))
