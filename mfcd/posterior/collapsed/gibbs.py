"""The chains. Each takes turns between drawing the model given the graph, and graphs given that."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mfcd._native import sampler
from mfcd.activity import counted
from mfcd.core.threads import thread_count
from mfcd.model.model import Graph, Model
from mfcd.posterior.collapsed import choices, fidelities, latents
from mfcd.posterior.collapsed.explore import Draws, Schedule, Stretch, joined
from mfcd.posterior.collapsed.start import Start
from mfcd.profiling import step

TURNS = 4
LATENT_TURNS = 12  # latent cells differ at every turn, and the graphs with them


@dataclass(frozen=True)
class Chains:
    draws: Draws
    curved: float  # the share of draws whose mechanisms may be curved
    last: list[Graph]  # of each chain
    modes: list[sampler.Mode]  # that they began at
    switches: choices.Switches  # that they could come to


def sample(start: Start) -> Chains:
    """Search for modes all over, and run chains of full length from them."""
    explorer, model, chains = start.explorer, start.model, start.explorer.chains
    if model.rich:
        modes = explorer.search(model, [start.graph] * chains, share=0.2)
    else:
        modes = explorer.search(model, [start.graph] + [[]] * (chains - 1))
    start.graph = modes[0].graph
    return run(start, modes, choices.open_switches(model, start.graph, start.switches))


def run(
    start: Start,
    modes: list[sampler.Mode],
    switches: choices.Switches,
    share: float = 1,
    further: Sequence[sampler.Mode] = (),
) -> Chains:
    """A chain from each mode, of a `share` of the full length. They also jump to `further` ones."""
    explorer, model, chains = start.explorer, start.model, start.explorer.chains
    turns = LATENT_TURNS if model.samples.many_latents else TURNS
    whole = explorer.schedule(model, share)
    schedule = Schedule(whole.warmup, -(-whole.draws // turns), whole.spacing)

    # The share of chains that use a level's rows is the nearest to its trust.
    points = (np.arange(chains) + 0.5) / chains
    models = [model.on_rows(start.rows_trusted(point)) for point in points]
    graphs = [mode.graph for mode in modes]
    stretches: list[list[Stretch]] = [[] for _ in range(chains)]
    curved = 0
    for turn in counted("turn", range(turns)):
        if turn:
            models = [_redrawn(start, switches, *each) for each in zip(models, graphs, strict=True)]
        runs = explorer.run(models, graphs, [*modes, *further], schedule, guide=model)
        for own, each, stretch in zip(stretches, models, runs, strict=True):
            own.append(_real_edges(each, stretch, explorer.seed()))
            curved += each.curves
        graphs = [stretch.last for stretch in runs]
        schedule = replace(schedule, warmup=0)
    draws = joined([each for own in stretches for each in own], chains)
    return Chains(draws, curved / (chains * turns), graphs, modes, switches)


@step("model moves")
def _redrawn(start: Start, switches: choices.Switches, model: Model, graph: Graph) -> Model:
    random = start.explorer.random
    pick = choices.drawing(random)
    if start.model.cells.wild.any():
        model = latents.pick_wild(model, graph, random, drawing=True)
    for _ in range(2):
        model = latents.redrawn(model, graph, random)
    if changes := choices.pick_scales(model, graph, start.dictionary, pick)[0]:
        model = model.on_cells(model.cells.with_scales(changes))
    model = fidelities.redrawn(model, graph, random)
    # Chains that come back to the start's model share its scores again.
    same = (model.samples, model.cascade) == (start.model.samples, start.model.cascade)
    return choices.pick_switches(
        start.model if same else model,
        switches,
        lambda each: float(each.family_scores(graph).sum()),
        pick,
    )


def _real_edges(model: Model, stretch: Stretch, seed: int) -> Stretch:
    """The draws without the edges that only a lower fidelity's own mechanisms have."""
    samples = model.samples
    loose = np.flatnonzero(model.cascade.loose[samples.levels].any(axis=0)).tolist()
    if not loose:
        return stretch
    real = model.on_rows(samples.rows & (samples.whole.level == samples.data.level.max()))
    edges = real.scorer.thin(stretch.edges, len(stretch.scores), loose, seed, thread_count())
    return replace(stretch, edges=edges)
