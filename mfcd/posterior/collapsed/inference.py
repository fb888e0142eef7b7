"""The collapsed method's entry point and options."""

import warnings
from dataclasses import replace
from numbers import Integral, Real

from mfcd.core.dataset import Dataset
from mfcd.core.errors import InputError, MfcdWarning, position
from mfcd.model.hidden import Lines, leg_model
from mfcd.posterior.base import Diagnostics, State
from mfcd.posterior.collapsed import checks, gibbs, hidden, reading
from mfcd.posterior.collapsed.explore import Explorer
from mfcd.posterior.collapsed.posterior import CollapsedPosterior
from mfcd.posterior.collapsed.start import Start
from mfcd.posterior.knowledge import Knowledge
from mfcd.profiling import stage

FEWEST_ROWS = 4
MECHANISMS = ("auto", "linear", "nonlinear")
DEFAULTS = {"mechanism": "auto", "chains": 4, "effort": 1.0}


def infer(
    data: Dataset, knowledge: Knowledge, seed: int, warm: State | None, **options: object
) -> CollapsedPosterior:
    mechanism, chains, effort = _read(options)
    if len(data.values) < FEWEST_ROWS:
        raise InputError(
            f"a fit needs at least {FEWEST_ROWS} rows; the table has {len(data.values)}"
        )
    with stage("fit"):
        notes: list[str] = []
        start = Start(data, knowledge, Explorer(seed, chains, effort), mechanism, notes)
        start.sketch(warm)
        posterior = _sampled(start, notes)
    for message in posterior.diagnostics.warnings:
        warnings.warn(message, MfcdWarning, stacklevel=4)
    return posterior


def _sampled(start: Start, notes: list[str]) -> CollapsedPosterior:
    causes, found = hidden.finish(start)
    found, rival = (found, None) if found and found.wins else (None, found)
    if reading.shows(*causes.revealed(found.modes[0][0]) if found else (start.model, start.graph)):
        model, graph, gain = reading.with_noise(start)
        if gain > (found.gain if found else 0):
            start.model, start.graph, found, rival = model, graph, None, None
    legs: tuple[Lines, ...] = ()
    if found:
        model, (draws, legs, best) = found.model, causes.sample(found)
        curved, judged = float(model.curves), (leg_model(model, legs, 0), legs[0].graph)
    else:
        draws, curved = gibbs.sample(start)
        model, best = judged = start.model, start.graph
    trusted = start.trust > 0.5
    shown = replace(draws, edges=draws.edges[draws.edges[:, 1] < len(best)])
    figures = checks.convergence(shown, model.samples.whole.variables, notes)
    figures |= checks.misfit(model, judged, trusted, notes)
    figures["nonlinear"], edges = float(curved > 0.5), draws.edges
    if rival:
        edges, figures["draws"], legs = causes.mixed(rival, draws)
    figures["hidden_causes"] = sum(each.count for each in legs) / max(len(legs), 1)
    diagnostics = Diagnostics(figures, tuple(notes))
    return CollapsedPosterior(model, trusted, edges, diagnostics, best, legs)


def _read(options: dict[str, object]) -> tuple[str, int, float]:
    for name in options:
        position("option of the collapsed method", name, list(DEFAULTS))
    mechanism, chains, effort = (DEFAULTS | options).values()
    if not isinstance(chains, Integral) or not 2 <= int(chains) <= 256:
        raise InputError(f"chains must be a whole number from 2 to 256, not {chains!r}")
    if not isinstance(effort, Real) or not 0 < float(effort) <= 1000:
        raise InputError(f"effort must be above 0 and at most 1000, not {effort!r}")
    return MECHANISMS[position("mechanism", mechanism, MECHANISMS)], int(chains), float(effort)
