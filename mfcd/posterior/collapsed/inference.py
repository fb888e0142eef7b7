"""The collapsed method's entry point and options."""

import warnings
from dataclasses import replace
from numbers import Integral, Real

from mfcd.core.dataset import Dataset
from mfcd.core.errors import InputError, MfcdWarning, position
from mfcd.model.hidden import Lines, leg_model
from mfcd.posterior.base import Diagnostics, State
from mfcd.posterior.collapsed import checks, gibbs, hidden, reading, refit
from mfcd.posterior.collapsed.explore import Explorer
from mfcd.posterior.collapsed.hidden import Found, HiddenCauses
from mfcd.posterior.collapsed.posterior import CollapsedPosterior
from mfcd.posterior.collapsed.start import Start
from mfcd.posterior.knowledge import Knowledge
from mfcd.profiling import stage

MECHANISMS = ("auto", "linear", "nonlinear")
DEFAULTS = {"mechanism": "auto", "chains": 4, "effort": 1.0}


def infer(
    data: Dataset, knowledge: Knowledge, seed: int, warm: State | None, **options: object
) -> CollapsedPosterior:
    mechanism, chains, effort = _read(options)
    with stage("fit"):
        notes: list[str] = []
        start = Start(data, knowledge, Explorer(seed, chains, effort), mechanism, notes)
        posterior = _continued(start, warm, seed, notes) or _full(start, warm, notes)
    for message in posterior.diagnostics.warnings:
        warnings.warn(message, MfcdWarning, stacklevel=4)
    return posterior


def _continued(
    start: Start, warm: State | None, seed: int, notes: list[str]
) -> CollapsedPosterior | None:
    """None if the model has to be chosen anew."""
    if not warm or not (resumed := refit.resumed(start, warm, seed)):
        return None
    stands, found = resumed.catch_up()
    return _sampled(resumed, None, found, notes) if stands else None


def _full(start: Start, warm: State | None, notes: list[str]) -> CollapsedPosterior:
    start.sketch(warm)
    causes, found = hidden.finish(start)
    winner = found if found and found.wins else None
    if reading.shows(
        *causes.revealed(winner.modes[0][0]) if winner else (start.model, start.graph)
    ):
        model, graph, gain = reading.with_noise(start)
        if gain > (winner.gain if winner else 0):
            start.model, start.graph, found = model, graph, None
    return _sampled(start, causes, found, notes)


def _sampled(
    start: Start, causes: HiddenCauses | None, found: Found | None, notes: list[str]
) -> CollapsedPosterior:
    legs: tuple[Lines, ...] = ()
    chains = None
    if found and found.wins:
        model, (draws, legs, best) = found.model, (causes or HiddenCauses(start)).sample(found)
        curved, judged = float(model.curves), (leg_model(model, legs, 0), legs[0].graph)
    else:
        chains = start.sample() if isinstance(start, refit.Resumed) else gibbs.sample(start)
        draws, curved = chains.draws, chains.curved
        model, best = judged = start.model, start.graph
    trusted = start.trust > 0.5
    shown = replace(draws, edges=draws.edges[draws.edges[:, 1] < len(best)])
    figures = checks.convergence(shown, model.samples.whole.variables, notes)
    figures |= checks.misfit(model, judged, trusted, notes)
    figures["nonlinear"], edges = float(curved > 0.5), draws.edges
    if found and not found.wins:
        edges, figures["draws"], legs = (causes or HiddenCauses(start)).mixed(found, draws)
    figures["hidden_causes"] = sum(each.count for each in legs) / max(len(legs), 1)
    figures |= start.figures if isinstance(start, refit.Resumed) else {}
    diagnostics = Diagnostics(figures, tuple(notes))
    checkpoint = refit.checkpoint_of(start, chains, found)
    return CollapsedPosterior(model, trusted, edges, diagnostics, best, legs, checkpoint)


def _read(options: dict[str, object]) -> tuple[str, int, float]:
    for name in options:
        position("option of the collapsed method", name, list(DEFAULTS))
    mechanism, chains, effort = (DEFAULTS | options).values()
    if not isinstance(chains, Integral) or not 2 <= int(chains) <= 256:
        raise InputError(f"chains must be a whole number from 2 to 256, not {chains!r}")
    if not isinstance(effort, Real) or not 0 < float(effort) <= 1000:
        raise InputError(f"effort must be above 0 and at most 1000, not {effort!r}")
    return MECHANISMS[position("mechanism", mechanism, MECHANISMS)], int(chains), float(effort)
