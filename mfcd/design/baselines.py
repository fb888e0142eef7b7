"""Strategies to compare with: CBED, AIT, soft batches, random experiments and none."""

import numpy as np

from mfcd.design.gain import NEGLIGIBLE
from mfcd.design.greedy import FIRST_ROUNDS, FIRST_WIDTH, Greedy, JointGreedy
from mfcd.design.joint import JointGain
from mfcd.design.problem import Problem
from mfcd.design.search import maximise
from mfcd.design.space import Basket, single

SOFT_TEMPERATURE = 0.2  # as a share of the best score, so that the currency does not matter
AIT_PARTICLES, AIT_OUTCOMES = 32, 8
AIT_CHUNK = 2**20  # simulated numbers held at once
# The joint kernel simulates its conditions again when their sums cannot be kept, so they are few.
LONGEST_CONDITION = 24


def cbed(problem: Problem, basket: Basket, *, real: bool) -> None:
    """Greedy joint information (Tigas et al., 2022), which takes every reading for the real
    system's and ignores costs."""
    if not _offered(basket, real).any():
        return
    gain = JointGain.of(
        problem.posterior,
        problem.question.about,
        problem.space.repeats,
        problem.seed,
        problem.backend,
    )
    worth = _as_real(_offered(basket, real))
    greedy = JointGreedy(gain, problem.arms, worth, longest=LONGEST_CONDITION)
    greedy.expect(problem.pending)
    while (offered := _offered(basket, real)).any():
        choice, nats = greedy.propose(_as_real(offered))
        greedy.accept(choice, nats)
        level = problem.random.choice(np.flatnonzero(offered[choice.rows[0]]))
        basket.add(choice._replace(level=int(level)), nats if nats > NEGLIGIBLE else 0.0)
        basket.saturated |= gain.saturates(gain.known)


def ait(problem: Problem, basket: Basket, *, real: bool) -> None:
    """The variance of outcomes between models over that within them (Scherrer et al., 2021). It
    has no joint form, so a batch goes down the ranking of the variables."""
    if not _offered(basket, real).any():
        return
    simulate = problem.posterior.simulator(AIT_PARTICLES, problem.seed)
    d = len(problem.posterior.variables)

    def variance_ratio(settings: np.ndarray) -> np.ndarray:
        outcomes = simulate(settings, AIT_OUTCOMES, problem.seed)
        outcomes = problem.posterior.scaling.to_model(outcomes)  # (C, P, S, d)
        return outcomes.mean(2).var(1).sum(1) / outcomes.var(2).mean(1).sum(1).clip(1e-300)

    def score(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        settings = np.full((len(rows), d), np.nan)
        settings[np.arange(len(rows)), problem.variables[rows]] = problem.values[rows, columns]
        chunks = min(len(rows), 1 + settings.size * AIT_PARTICLES * AIT_OUTCOMES // AIT_CHUNK)
        return np.concatenate([variance_ratio(part) for part in np.array_split(settings, chunks)])

    worth = np.ones(len(problem.variables))
    found = maximise(
        score,
        problem.model_values,
        worth,
        rounds=FIRST_ROUNDS,
        width=FIRST_WIDTH,
        unordered=problem.unordered,
    )
    planned = [variable for each in problem.pending for variable in each.variables]
    turns = (problem.variables[:, None] == planned).sum(axis=1)
    while (offered := _offered(basket, real)).any():
        row = int(np.lexsort([-found.score, turns, ~offered.any(axis=1)])[0])
        turns[row] += 1
        level = problem.random.choice(np.flatnonzero(offered[row]))
        basket.add(single(row, problem.values[row, found.column[row]], level))


def soft(problem: Problem, basket: Basket) -> None:
    """Score every (variable, fidelity) pair once, then draw pairs without replacement from the
    softmax of their information per cost (Kirsch et al., 2021)."""
    cost, trusted = problem.space.cost, problem.posterior.trusted
    offered = basket.affordable() & trusted
    if not offered.any():
        return
    problem.gain.condition(problem.pending)
    values, gains = Greedy(problem.gain, problem.useful_arms, offered / cost).survey()
    logits = gains / cost / (SOFT_TEMPERATURE * (gains / cost).max() or 1)
    turns = np.zeros(cost.shape)  # a pair comes round again only after all others that fit
    while (offered := basket.affordable() & trusted).any():
        offered &= turns == turns[offered].min()
        draw = np.where(offered, logits + problem.random.gumbel(size=cost.shape), -np.inf)
        row, level = divmod(int(draw.argmax()), cost.shape[1])
        turns[row, level] += 1
        basket.add(single(row, values[row, level], level), gains[row, level])


def random(problem: Problem, basket: Basket) -> None:
    """A uniform draw among the affordable (variable, fidelity) pairs, and then of the value. Any
    further targets are drawn in the same way."""
    while (offered := basket.affordable()).any():
        row, level = problem.random.choice(np.argwhere(offered))
        choice = single(row, _random_value(problem, row), level)
        while (more := basket.affordable(choice.rows)[:, level]).any():
            row = problem.random.choice(np.flatnonzero(more))
            choice = choice.with_target(row, _random_value(problem, row))
        basket.add(choice)


def _random_value(problem: Problem, row: int) -> float:
    space, doses = problem.space, problem.space.doses[row]
    if row in space.counts:
        low, high = space.nearest(row, np.array([space.low[row], space.high[row]]))
        return float(min(np.floor(problem.random.uniform(low, high + 1)), high))
    if doses is None:
        return float(problem.random.uniform(space.low[row], space.high[row]))
    return float(problem.random.choice(doses))


def none(problem: Problem, basket: Basket) -> None:
    """No experiments."""


def _as_real(offered: np.ndarray) -> np.ndarray:
    """(V, M) 1 at the top fidelity of each variable that is offered at any."""
    worth = np.zeros(offered.shape)
    worth[:, -1] = offered.any(axis=1)
    return worth


def _offered(basket: Basket, real: bool) -> np.ndarray:
    offered = basket.affordable()
    if real:
        offered[:, :-1] = False
    return offered
