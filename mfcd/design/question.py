"""What a design is aimed at, and how far the data have answered it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import entr

from mfcd.core.errors import InputError, position
from mfcd.design.space import Experiment
from mfcd.posterior.base import About, Posterior
from mfcd.posterior.treated import LabelledPosterior

Aim = str | Mapping[str, Any]  # the option `about`
SETTLED = 0.95  # an edge or a pair is settled once one of its states is this probable
FORMS = ("causes_of", "effects_of", "edges", "effect")


class SettledError(InputError):
    """The data have already answered the question that experiments were asked for."""


@dataclass(frozen=True, eq=False)
class Question:
    """Either which of some `edges` exist, or what the mechanisms are, or how large an effect is."""

    form: str  # "graph", "model", or one of FORMS
    subject: str  # in words
    edges: np.ndarray  # (d, d) bool. Of an effect, the one from its cause to its outcome.
    outcome: int = -1  # of an effect
    settings: tuple[Experiment, ...] = ()  # of an effect: the baseline, and what it is compared to

    @property
    def about(self) -> About:
        """Whether coefficients are part of the answer."""
        return "model" if self.form in ("model", "effect") else "graph"

    def states(self, probability: np.ndarray) -> np.ndarray:
        """(3, d, d) the chance of i → j, of j → i, and of neither, as far as it asks for them."""
        forward = probability * self.edges
        return np.array([forward, forward.T, (1 - forward - forward.T).clip(0)])


@dataclass(frozen=True)
class Progress:
    """How far a question is answered. `str` gives it in one line."""

    summary: str
    settled: bool
    uncertainty: float  # nats: the summed entropy of its pairs, or that of an effect's existence
    open_pairs: int  # those of its pairs that are not settled
    width: float = math.nan  # of an effect's 90% interval

    def __str__(self) -> str:
        return self.summary


def read_question(about: Aim, variables: Sequence[str]) -> Question:
    """The option `about`, checked against the variables."""
    d = len(variables)
    if isinstance(about, str) and not about.startswith(FORMS):
        position("about", about, ("graph", "model"))
        return Question(about, f"the {about}", ~np.eye(d, dtype=bool))
    if not isinstance(about, Mapping) or len(about) != 1:
        raise InputError(
            f"about must be 'graph', 'model', or a dict with one of {', '.join(FORMS)}, "
            f"not {about!r}"
        )
    ((form, subject),) = about.items()
    position("question in about:", form, FORMS)
    edges = np.zeros((d, d), bool)
    if form in ("causes_of", "effects_of"):
        if isinstance(subject, list | tuple | Mapping):
            raise InputError(f"about: {form} takes one variable, not {subject!r}")
        edges[position("variable in about:", subject, variables)] = True
        np.fill_diagonal(edges, False)
        words = f"the direct {form.replace('_', ' ')} {subject}"
        return Question(form, words, edges.T if form == "causes_of" else edges)
    if form == "effect":
        cause, effect = _pair(subject, variables)
        edges[cause, effect] = True
        return Question(form, f"the effect of {subject[0]} on {subject[1]}", edges, effect)
    if not isinstance(subject, list | tuple) or not subject:
        raise InputError(f"about: edges takes a list of pairs (cause, effect), not {subject!r}")
    for pair in subject:
        edges[_pair(pair, variables)] = True
    return Question(form, "the listed edges", edges)


def open_question(about: Aim, posterior: Posterior) -> Question:
    """The question, ready to plan for. An aimed one that is settled is refused."""
    question = read_question(about, posterior.variables)
    if question.form not in FORMS:
        return question
    if _is_settled(question, posterior):
        raise SettledError(
            f"about: the data have settled {progress(posterior, about)}; ask another question"
        )
    if question.form != "effect":
        return question
    cause = int(question.edges.any(axis=1).argmax())
    baseline, values = posterior._comparisons(cause)
    if not values:
        name = posterior.variables[cause]
        raise InputError(f"about: {name!r} has never varied, so there is no effect to measure yet")
    settings = tuple(Experiment((cause,), (float(x),), -1) for x in (baseline, *values))
    return replace(question, settings=settings)


def progress(posterior: Posterior, about: Aim) -> Progress:
    """How far the posterior answers the question in the option `about`."""
    question, names = read_question(about, posterior.variables), posterior.variables
    settled = _is_settled(question, posterior)
    if question.form == "effect":
        return _effect_progress(question, posterior, settled)
    p = posterior.edge_probabilities().to_numpy()
    asked = np.triu(question.edges | question.edges.T)
    states = question.states(p)[:, asked]
    unsettled = int((states.max(axis=0) < SETTLED).sum())
    count = f"{asked.sum() - unsettled} of {asked.sum()} pairs settled"
    if question.form in FORMS:
        sure = [f"{names[i]} → {names[j]}" for i, j in np.argwhere(p * question.edges >= SETTLED)]
        found = f"found {', '.join(sure)}" if sure else "none found"
        doubted = p * question.edges * (p < SETTLED)
        i, j = np.unravel_index(doubted.argmax(), p.shape)
        if doubted[i, j] > 1 - SETTLED:
            likeliest = f"the likeliest open edge is {names[i]} → {names[j]}, at {p[i, j]:.2f}"
            found = f"{found}; {likeliest}" if sure else likeliest
        count = found if settled else f"{count}; {found}"
    return Progress(f"{question.subject}: {count}", settled, float(entr(states).sum()), unsettled)


def _effect_progress(question: Question, posterior: Posterior, settled: bool) -> Progress:
    cause, effect = (posterior.variables[at] for at in np.argwhere(question.edges)[0])
    chance = posterior.ancestor_probability(cause, effect)
    summary = f"{question.subject}: there is one with probability {chance:.2f}"
    width = 0.0
    if settled:
        summary = f"{question.subject}: there is none, with probability {1 - chance:.2f}"
    elif len(table := posterior.effects(cause, effect)):
        row = table.loc[(table["upper"] - table["lower"]).idxmax()]
        start, end = (x if isinstance(x, str) else f"{x:.3g}" for x in row[["baseline", "value"]])
        moved = f"the chance of {effect} = {row['category']}" if "category" in row else effect
        summary += (
            f"; taking {cause} from {start} to {end} changes {moved} by {row['mean']:.3g} "
            f"(90% interval {row['lower']:.3g} to {row['upper']:.3g})"
        )
        width = float(row["upper"] - row["lower"])
    is_open = max(chance, 1 - chance) < SETTLED
    return Progress(summary, settled, float(entr([chance, 1 - chance]).sum()), int(is_open), width)


def _is_settled(question: Question, posterior: Posterior) -> bool:
    """A size can always be known better, so an effect is settled only if there is none."""
    if question.edges[_untried(posterior)].any():
        return False
    if question.form == "effect":
        cause, effect = (posterior.variables[at] for at in np.argwhere(question.edges)[0])
        return 1 - posterior.ancestor_probability(cause, effect) >= SETTLED
    states = question.states(posterior.edge_probabilities().to_numpy())
    return bool((states.max(axis=0) >= SETTLED).all())


def _untried(posterior: Posterior) -> np.ndarray:
    """The treatments that, or one of whose labels, were never applied, and so have no edges."""
    if not isinstance(posterior, LabelledPosterior):
        return np.zeros(0, int)
    return np.asarray(posterior.indicators.variable[list(posterior.inner.aliases.unused)])


def _pair(pair: object, variables: Sequence[str]) -> tuple[int, int]:
    if not isinstance(pair, list | tuple) or len(pair) != 2:
        raise InputError(f"about: expected a pair (cause, effect), not {pair!r}")
    cause, effect = (position("variable in about:", name, variables) for name in pair)
    if cause == effect:
        raise InputError(f"about: {pair[0]!r} cannot be its own cause")
    return cause, effect
