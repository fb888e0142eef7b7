"""Where the gradient ascent starts, which the paper leaves open.

From random parameters it ends about as far from the truth as the empty graph is. So each restart
begins at a sparse linear fit along an order of the variables, found by a randomised elimination.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mfcd.core.dataset import Dataset
from mfcd.core.scaling import Scaling
from mfcd.posterior.knowledge import Knowledge
from mfcd.posterior.licence.likelihood import context_of
from mfcd.posterior.licence.model import Model
from mfcd.posterior.licence.noise import Noise

RIDGE = 1e-4  # on the Gram matrices' diagonals: keeps them invertible with fewer rows than columns
# Logits of a parent, of any other earlier variable (left to the ELBO), and of a later variable.
PRESENT, OPEN, AGAINST = 6.0, 0.0, -10.0
GRAPH_STD = 0.1  # of S and T under q
ORDERS_PER_RESTART = 8  # the best distinct graphs become the restarts
ORDER_WORK = 20_000  # over d², a cap on the spare orders tried


class Guess(NamedTuple):
    logits: np.ndarray  # (d, d)
    weights: np.ndarray  # (d, d)
    bias: np.ndarray  # (B, d)
    log_std: np.ndarray  # (1, d)


def first_guess(
    model: Model, data: Dataset, scaling: Scaling, knowledge: Knowledge, seed: int
) -> Tensor:
    """Ψ (restarts, 3, M, D), on the CPU, with every lower level at the prior's conditional."""
    options, mechanisms = model.options, model.mechanisms
    data = _best_rows(data)
    random = np.random.default_rng(seed)
    table = np.hstack([np.nan_to_num(scaling.to_fit(data.values)), context_of(data)])
    table = np.pad(table, [(0, 0), (0, mechanisms.shapes["bias"][0] - data.batch.max() - 1)])
    if options.start == "ordered":
        guesses = _ordered(table, ~data.hard & ~data.soft, knowledge, options.restarts, random)
    else:
        guesses = [_random(len(data.variables), table, random) for _ in range(options.restarts)]
    logits, weights, bias, log_std = (
        torch.from_numpy(np.stack(part)).float() for part in zip(*guesses, strict=True)
    )

    psi = logits.new_zeros(options.restarts, 3, model.levels, mechanisms.size)
    mean, std = mechanisms.split(psi[:, 0, -1]), mechanisms.split(psi[:, 1, -1])
    left, singular, right = torch.linalg.svd(logits)
    rank = mean["S"].shape[-2]
    mean["S"].copy_((singular[..., None].sqrt() * left.mT)[:, :rank])
    mean["T"].copy_((singular[..., None].sqrt() * right)[:, :rank])
    mean["bias"].copy_(bias)
    mean["log_std"].copy_(log_std)
    mechanisms.imitate(mean, weights, Noise(seed, purpose=1))
    error = -0.5 * math.log(len(table))  # a standard error is about σ / √n
    for name, part in std.items():
        if name in ("S", "T"):
            part.fill_(math.log(GRAPH_STD))
        else:
            scale = 0 if name == "log_std" else log_std.view(len(psi), *[1] * (part.ndim - 2), -1)
            part.add_(error + scale)
    psi[:, 1, -1] -= model.prior.std[-1].log().cpu()
    if not options.cascade:  # nothing comes down from above, so each level needs its own start
        psi[:, :, :-1] = psi[:, :, -1:]
    return psi


def _best_rows(data: Dataset) -> Dataset:
    """The real system's complete rows, or failing enough of those any complete rows, or all."""
    complete = ~np.isnan(data.values).any(axis=1)
    for rows in (complete & (data.level == len(data.fidelities) - 1), complete):
        if rows.sum() > 2 * len(data.variables):
            return data.take(rows)
    return data


def _random(d: int, table: np.ndarray, random: np.random.Generator) -> Guess:
    logits = random.normal(-math.log(max(d / 10, 1)), 0.3, (d, d))  # exp(E) must not overflow
    bias = np.zeros((table.shape[1] - d, d))
    return Guess(logits, random.normal(0, 0.1, (d, d)), bias, np.zeros((1, d)))


def _ordered(
    table: np.ndarray,
    free: np.ndarray,
    knowledge: Knowledge,
    count: int,
    random: np.random.Generator,
) -> list[Guess]:
    n, d = free.shape
    whole = table.T @ table + RIDGE * np.eye(table.shape[1])
    # A variable's regression leaves out the rows in which it was set.
    grams = np.stack([whole - table[~rows].T @ table[~rows] for rows in free.T])
    offsets = np.linalg.solve(grams[:, d:, d:], grams[:, d:, :d])  # (child, B, d)
    grams = grams[:, :d, :d] - grams[:, :d, d:] @ offsets
    rows = np.maximum(free.sum(axis=0), 1)

    quiet = free.all(axis=1)
    calm = table[quiet] if quiet.sum() > max(2 * d, n / 10) else table
    precision = np.linalg.inv(calm.T @ calm + RIDGE * np.eye(table.shape[1]))[:d, :d]
    found, seen = [], set()
    for _ in range(max(count, min(ORDERS_PER_RESTART * count, ORDER_WORK // d**2))):
        rank = _eliminate(precision, len(calm), knowledge, random)
        allowed = (rank[:, None] < rank) & ~knowledge.forbidden
        parents, weights, variance = _regress(grams, rows, allowed, knowledge.required)
        logits = np.where(parents, PRESENT, np.where(allowed, OPEN, AGAINST))
        bias = np.einsum("jbi,ij->bj", offsets, np.eye(d) - weights)
        loss = rows @ np.log(variance) + _price(rows) @ parents.sum(axis=0)
        guess = Guess(logits, weights, bias, 0.5 * np.log(variance)[None])
        # Repeats come last and unsorted, so that they still differ in their orders.
        found.append((np.inf if parents.tobytes() in seen else loss, guess))
        seen.add(parents.tobytes())
    return [guess for _, guess in sorted(found, key=lambda pair: pair[0])[:count]]


def _price(rows: np.ndarray) -> np.ndarray:
    """Of a parent, in twice the log-likelihood: a little above that of BIC, as many are tried."""
    return 1.5 * np.log(rows + 1)


def _eliminate(
    precision: np.ndarray, n: int, knowledge: Knowledge, random: np.random.Generator
) -> np.ndarray:
    """Each variable's place in an order, filled from the end. Marginalising out a variable without
    children adds no dependence among the others and may remove some, so the one that leaves the
    fewest goes last. The threshold of a dependence and the ties differ between calls."""
    left = np.arange(len(precision))
    rank = np.empty_like(left)
    threshold = random.uniform(1, 3) * math.log(n + 1) / n  # on a squared partial correlation
    while len(left):
        pivot = np.diag(precision)
        linked = precision**2 > threshold * np.outer(pivot, pivot)
        column = precision / np.sqrt(pivot)[:, None]
        without = precision - column[:, :, None] * column[:, None, :]  # (dropped, i, j)
        scale = np.einsum("kii->ki", without).copy()
        np.fill_diagonal(scale, np.inf)
        with np.errstate(invalid="ignore"):
            remaining = (without**2 > threshold * scale[:, :, None] * scale[:, None, :]).sum((1, 2))
        among = np.ix_(left, left)
        cost = remaining / 2 + (linked * (1 + knowledge.forbidden[among])).sum(axis=0)
        cost[knowledge.required[among].any(axis=1)] = np.inf
        last = np.argmin(cost + 0.5 * random.gumbel(size=len(left)))
        rank[left[last]] = len(left) - 1
        keep = np.arange(len(left)) != last
        left, precision = left[keep], without[last][np.ix_(keep, keep)]
    return rank


def _regress(
    grams: np.ndarray, rows: np.ndarray, allowed: np.ndarray, required: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Stepwise regression of every variable at once, by the sweep operator on its own Gram matrix:
    the parents (d, d), their weights (d, d) and the residual variances (d,)."""
    swept = grams.copy()
    child = np.arange(len(grams))
    chosen = np.zeros_like(allowed)  # [child, parent]
    price = _price(rows)[:, None]
    while True:
        cross, pivot = swept[child, child], np.einsum("jii->ji", swept)
        squares = cross[child, child][:, None]
        with np.errstate(divide="ignore", invalid="ignore"):
            gain = -rows[:, None] * np.log1p(-(cross**2) / pivot / squares)
        gain = gain + np.where(chosen, price, -price)
        room = chosen.sum(axis=1, keepdims=True) < rows[:, None] / 3
        gain[~allowed.T | ~(chosen | room) | np.isnan(gain)] = -np.inf
        gain[required.T] = np.where(chosen, -np.inf, np.inf)[required.T]
        (j,) = np.nonzero(gain.max(axis=1) > 1e-3)
        if not len(j):
            # The prior's pull on σ shows only with few rows, where it keeps σ from vanishing.
            variance = (squares[:, 0] + 1 / rows) / rows
            return chosen.T, (cross * chosen).T, variance
        i = gain[j].argmax(axis=1)
        line, corner = swept[j, i], pivot[j, i][:, None]
        swept[j] -= line[:, :, None] * (line / corner)[:, None, :]
        swept[j, i] = swept[j, :, i] = line / np.abs(corner)
        swept[j, i, i] = -1 / corner[:, 0]
        chosen[j, i] ^= True
