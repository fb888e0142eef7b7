"""The user's graphs, with the default model's mechanisms."""

import warnings
from dataclasses import replace

import numpy as np

from mfcd.core.dataset import Dataset
from mfcd.core.errors import MfcdWarning
from mfcd.posterior.base import Diagnostics, Posterior
from mfcd.posterior.collapsed.checks import untrusted
from mfcd.posterior.collapsed.explore import Explorer
from mfcd.posterior.collapsed.posterior import CollapsedPosterior
from mfcd.posterior.collapsed.start import Start
from mfcd.posterior.knowledge import Knowledge
from mfcd.posterior.own.draws import Draws
from mfcd.profiling import stage


def with_mechanisms(data: Dataset, knowledge: Knowledge, seed: int, draws: Draws) -> Posterior:
    """Scales, curves and fidelities are learned under the best graph that the given edges make.
    That graph is no draw: the posterior over graphs is the user's alone."""
    within = replace(knowledge, forbidden=draws.graphs.sum(axis=0) == 0)
    with stage("fit"):
        start = Start(data, within, Explorer(seed, chains=2, effort=1), "auto", notes=[])
        start.sketch(None)
        start.enrich()
    model, trusted = start.model, start.trust > 0.5
    notes = list(untrusted(model, trusted))
    for note in notes:
        warnings.warn(note, MfcdWarning, stacklevel=5)
    figures = {"draws": len(draws.graphs), "nonlinear": float(model.curves)}
    diagnostics = Diagnostics(figures, (*draws.notes, *notes))
    edges = np.argwhere(draws.graphs)
    return CollapsedPosterior(model, trusted, edges, diagnostics, start.graph, (), None)
