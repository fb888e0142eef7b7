"""A question as a sum of small uncertainties, each of which some contrasts keep alive.

Feature f has the uncertainty weight[f] · log(1 + Σ odds · survival), where the sum is over the
contrasts that dispute it, and a contrast's survival falls from 1 as experiments refute it.
"""

from dataclasses import dataclass

import numpy as np

from mfcd.core.graphs import reached
from mfcd.design.contrasts import ABSENT, BACKWARD, FORWARD, Duels, numbered
from mfcd.design.gain import padded
from mfcd.design.question import Question
from mfcd.kernels import Particles, layout

# Standard deviations of the outcome. An effect that is known this closely is known exactly.
EFFECT_RESOLUTION = 0.01
# Data with r times the information so far leave 1 / (1 + r) of a variance, which is worth
# ½ log(1 + r) nats. The squares of the contrasts that survive fall as (1 + r)^(−3/2).
EFFECT_WEIGHT = 1 / 3
EFFECT_SAMPLES = 16
EFFECT_CHUNK = 2**21  # simulated numbers held at once


@dataclass(frozen=True, eq=False)
class Features:
    """F features, and E entries that each say that a component of a duel disputes one."""

    weight: np.ndarray  # (F,)
    feature: np.ndarray  # (E,)
    component: np.ndarray  # (E,)
    odds: np.ndarray  # (E,)
    differing: np.ndarray  # the sites at which the rival's family is not the truth's
    pair: np.ndarray | None = None  # (F,) i × d + j, if each is the state of a pair i < j


def features_of(question: Question, particles: Particles, duels: Duels) -> Features:
    if question.about == "graph":
        return _pairs(question, duels)
    families = particles._layout.index[-1]
    differing = np.flatnonzero(families[duels.truth] != families[duels.rival])
    if question.form == "model":
        return _mechanisms(duels, differing[differing % duels.d < len(question.edges)], differing)
    return _effect(question, particles, duels, differing)


def _pairs(question: Question, duels: Duels) -> Features:
    """The state of each pair under each truth. Before any experiment the uncertainty is
    −log P(the true state), which averages to the pair's entropy."""
    d, edges = duels.d, np.pad(question.edges, (0, duels.d - len(question.edges)))
    duel, i, j = (duels.differences[name].astype(np.int64) for name in ("duel", "i", "j"))
    states = np.array([duels.differences["truth"], duels.differences["rival"]])
    forward, backward = states == FORWARD, states == BACKWARD
    differs = np.zeros(len(duels.component), bool)
    differs[(duel * d + j)[forward.any(axis=0)]] = True
    differs[(duel * d + i)[backward.any(axis=0)]] = True
    site = duel * d + np.where(forward.any(axis=0), j, i)

    # An edge that the question does not ask for counts as absent.
    states[forward & ~edges[i, j] | backward & ~edges[j, i]] = ABSENT
    asked = np.flatnonzero(states[0] != states[1])
    duel, site, pair = duel[asked], site[asked], (i * d + j)[asked]
    first, feature = numbered(duels.truth[duel] * d * d + pair)
    i, j = np.divmod(pair[first], d)
    there, back = duels.probability[i, j] * edges[i, j], duels.probability[j, i] * edges[j, i]
    chance = np.choose(states[0, asked[first]], [there, back, 1 - there - back])
    odds = duels.rival_weight[duel] / chance.clip(np.finfo(np.float32).eps)[feature]
    weight, differing = duels.truth_weight[duel[first]], np.flatnonzero(differs)
    return Features(weight, feature, duels.component[site], odds, differing, pair[first])


def _mechanisms(duels: Duels, sites: np.ndarray, differing: np.ndarray) -> Features:
    """Each variable's family, coefficients included, under each truth."""
    duel, variable = np.divmod(sites, duels.d)
    first, feature = numbered(duels.truth[duel] * duels.d + variable)
    weight, others = duels.truth_weight[duel[first]], np.bincount(feature, duels.rival_weight[duel])
    # Where no rival has the truth's own family, that counts for as much as the lightest rival.
    own = np.maximum(1 - others, duels.rival_weight.min())
    odds = duels.rival_weight[duel] / own[feature]
    return Features(weight, feature, duels.component[sites], odds, differing)


def _effect(
    question: Question, particles: Particles, duels: Duels, differing: np.ndarray
) -> Features:
    """One feature, the effect's variance. A contrast adds half the square of the change that it
    makes to the truth's effect."""
    d, arrays = duels.d, particles._layout
    graphs = (arrays.index[-1, side] for side in (duels.truth, duels.rival))
    source, target = np.hstack([layout.edges(arrays.families, arrays.parents, x) for x in graphs])
    causes = [variable for each in question.settings for variable in each.variables]
    start = np.tile(np.isin(np.arange(d), causes), (len(duels.truth), 1))
    end = np.tile(np.arange(d) == question.outcome, (len(duels.truth), 1))
    between = reached(source, target, start) & (reached(target, source, end) | end)
    sites = differing[between.ravel()[differing]]
    component, first = np.unique(duels.component[sites], return_index=True)
    duel = sites[first] // d

    change = np.zeros(len(duel))
    families, components = arrays.index[-1], duels.component.reshape(-1, d)
    step = max(EFFECT_CHUNK // (d * EFFECT_SAMPLES * len(question.settings)), 1)
    for part in (slice(at, at + step) for at in range(0, len(duel), step)):
        true, rival = families[duels.truth[duel[part]]], families[duels.rival[duel[part]]]
        mixed = np.where(components[duel[part]] == component[part, None], rival, true)
        gap = _effects(question, particles, mixed) - _effects(question, particles, true)
        change[part] = np.square(gap).sum(axis=0)
    odds = (duels.truth_weight * duels.rival_weight)[duel] * change / 2 / EFFECT_RESOLUTION**2
    return Features(np.array([EFFECT_WEIGHT]), np.zeros_like(duel), component, odds, differing)


def _effects(question: Question, particles: Particles, index: np.ndarray) -> np.ndarray:
    """(comparisons, n) the effect on the model's scale, in the models with these families."""
    arrays, scaling = particles._layout, particles._scaling
    models = Particles(
        layout.assemble(arrays.families, arrays.parents, arrays.numbers, index[None]), scaling
    )
    variables, values, _ = padded(question.settings)
    settings = np.full((len(values), index.shape[1]), np.nan)
    np.put_along_axis(settings, variables, values, axis=1)
    outcomes = models._simulate(settings, EFFECT_SAMPLES, 0)[..., question.outcome]
    means = scaling.to_model(outcomes, np.array(question.outcome)).mean(axis=2)
    return np.asarray(means[1:] - means[0])
