"""Total effects: how far setting one variable moves the mean of each other one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from mfcd.core.errors import InputError, position
from mfcd.core.kinds import Domain, nearest_level

if TYPE_CHECKING:
    from mfcd.posterior.base import Posterior, Simulator

MODELS = 400  # fix the ends of a 90% interval to about 6% of its half width
FEWEST_MODELS, MODEL_WORK = 128, 12_800  # large systems get this work, divided by their variables
FIRST_SAMPLES = 4  # for each model; enough where mechanisms are straight, as the noise cancels
FEWEST_SAMPLES, MOST_SAMPLES = 32, 1024  # the range of the limit on samples, where it does not
WORK = 40_000  # that limit, times the squared number of variables
NOISE_SHARE = 0.3  # sampling stops once it makes no more than this share of the models' variance
MOST_CELLS = 2**20  # in the outcomes of one setting that are held at a time

COLUMNS = ["cause", "baseline", "value", "effect", "probability", "mean", "lower", "upper"]


@dataclass(frozen=True)
class Responses:
    """The quantities that have a mean: each amount, and whether a category takes each level.

    Treatments respond to nothing, and have none.
    """

    variable: np.ndarray  # (R,) ascending
    level: np.ndarray  # (R,) NaN for an amount
    domains: tuple[Domain, ...]

    @staticmethod
    def of(domains: tuple[Domain, ...], treatments: np.ndarray) -> Responses:
        levels = [[np.nan] if each.is_numeric else _telling_levels(each) for each in domains]
        levels = [[] if treated else own for own, treated in zip(levels, treatments, strict=True)]
        variable = np.repeat(np.arange(len(domains)), list(map(len, levels)))
        return Responses(variable, np.concatenate(levels), domains)

    def read(self, outcomes: np.ndarray) -> np.ndarray:
        """(..., d) → (..., R)."""
        named = ~np.isnan(self.level)
        responses = outcomes[..., self.variable]
        for v in np.unique(self.variable[named]):
            own = self.variable == v
            nearest = nearest_level(outcomes[..., v], self.domains[v].levels)
            responses[..., own] = nearest[..., None] == self.level[own]
        return responses

    def categories(self) -> list[float | str | None]:
        pairs = zip(self.variable, self.level, strict=True)
        return [None if np.isnan(level) else self.domains[v].decode(level) for v, level in pairs]


def effect_table(
    posterior: Posterior, cause: str | None, effect: str | None, level: float, seed: int
) -> pd.DataFrame:
    names, domains = posterior.variables, posterior.data.domains
    for role, given in (("cause", cause), ("effect", effect)):
        if given is not None and not np.isscalar(given):
            raise InputError(f"{role} must be one variable's name, not {given!r:.80}")
    for name, domain in zip(names, domains, strict=True):
        if cause not in names and cause in domain.labels:
            raise InputError(f"{cause!r} is a label of {name!r}; give that as the cause")
    causes = range(len(names)) if cause is None else [position("variable", cause, names)]
    responses = Responses.of(domains, posterior.data.treatments)
    wanted = np.ones(len(responses.variable), bool)
    if effect is not None:
        wanted = responses.variable == position("variable", effect, names)
        if effect == cause:
            raise InputError(f"cause and effect must differ, but both are {cause!r}")
        if posterior.data.treatments[names.index(effect)]:
            raise InputError(f"{effect!r} is a treatment, so nothing has an effect on it")
    models = int(np.clip(MODEL_WORK // len(names), FEWEST_MODELS, MODELS))
    limit = int(np.clip(WORK // len(names) ** 2, FEWEST_SAMPLES, MOST_SAMPLES))
    simulate = posterior.simulator(models, seed)
    effects, categories = np.array(names, object)[responses.variable], responses.categories()
    rows = []
    for v in causes:
        baseline, values = posterior._comparisons(v)
        if cause is not None and not values:
            raise InputError(f"{cause!r} never varies, so there are no two values to compare")
        listed = np.flatnonzero(wanted & (responses.variable != v))
        for value in values:
            probability = posterior._path_probability(v, value)[responses.variable]
            summary = np.zeros((3, len(probability)))
            if probability[listed].any():
                draw = _differences(simulate, responses, v, baseline, value)
                summary = _estimate(draw, probability, models, limit, level, seed)
            compared = names[v], domains[v].decode(baseline), domains[v].decode(value)
            rows += [
                (*compared, effects[r], probability[r], *summary[:, r], categories[r])
                for r in listed
            ]
    table = pd.DataFrame(rows, columns=[*COLUMNS, "category"])
    return table[COLUMNS] if np.isnan(responses.level).all() else table


def usual_comparison(values: np.ndarray, domain: Domain) -> tuple[float, list[float]]:
    """A baseline, and what to compare with it, for a variable that has taken these values."""
    if not len(values) or values.min() == values.max():
        return np.nan, []
    if domain.kind in ("binary", "categorical") and len(domain.levels) > 1:
        return domain.levels[0], list(domain.levels[1:])
    lower, upper = quantiles(values, [0.25, 0.75], domain)
    if lower == upper < values.max():
        (upper,) = quantiles(values[values > lower], [0.5], domain)
    elif lower == upper:
        (lower,) = quantiles(values[values < upper], [0.5], domain)
    return float(lower), [float(upper)]


def quantiles(values: np.ndarray, shares: list[float], domain: Domain) -> np.ndarray:
    """Those of a discrete variable are values that it has taken."""
    continuous = domain.kind == "continuous"
    return np.quantile(values, shares, method="linear" if continuous else "inverted_cdf")


def _telling_levels(domain: Domain) -> list[float]:
    """Of two levels, the first only mirrors the second."""
    return list(domain.levels[1:] if len(domain.levels) == 2 else domain.levels)


def _differences(
    simulate: Simulator, responses: Responses, cause: int, baseline: float, value: float
) -> Callable[[int, int], np.ndarray]:
    """(samples, seed) → (models, samples, R): the change in each response, under shared noise."""
    settings = np.full((2, len(responses.domains)), np.nan)
    settings[:, cause] = baseline, value

    def draw(samples: int, seed: int) -> np.ndarray:
        before, after = responses.read(simulate(settings, samples, seed))
        return np.asarray(after - before)

    return draw


def _estimate(
    draw: Callable[[int, int], np.ndarray],
    probability: np.ndarray,
    models: int,
    limit: int,
    level: float,
    seed: int,
) -> np.ndarray:
    """(3, R): the mean, lower and upper end of each response's change, from up to `limit` samples.

    Each model's mean change m is estimated from samples, with a variance v. Among the models that
    have a path, the m then vary by τ² + v, of which only τ² is doubt about the system. So each
    one's distance from their mean is multiplied by √(τ² / (τ² + v)) before quantiles are taken.
    """
    at_once = max(MOST_CELLS // (models * len(probability)), FIRST_SAMPLES)
    seeds = np.random.default_rng(seed)
    total, squares = np.zeros((2, models, len(probability)))
    shown = probability > (1 - level) / 2
    samples = 0
    while True:
        more = min(max(3 * samples, FIRST_SAMPLES), at_once, limit - samples)
        change = draw(more, int(seeds.integers(2**31))) * (probability > 0)
        total += change.sum(axis=1)
        squares += (change**2).sum(axis=1)
        samples += more
        means = total / samples
        noise = (squares / samples - means**2).clip(0) / (samples - 1)
        # A discrete effect may not have moved yet although a path leads to it.
        still = squares == 0
        linked = ~still | (still.cumsum(axis=0) > np.ceil((1 - probability) * models))
        count = np.maximum(linked.sum(axis=0), 1)
        centre, mean_noise = total.sum(axis=0) / samples / count, noise.sum(axis=0) / count
        spread = ((means - centre) ** 2).sum(axis=0, where=linked) / count
        if samples == limit or (mean_noise <= NOISE_SHARE * spread)[shown].all():
            break
    # τ² is known only to within its standard error, and is never taken for less.
    doubt = np.maximum(spread - mean_noise, mean_noise * np.sqrt(2 / count))
    variance = doubt + np.maximum(noise, np.median(noise, axis=0))
    kept = np.sqrt(np.divide(doubt, variance, out=np.ones_like(variance), where=variance > 0))
    narrowed = np.where(linked, centre + kept * (means - centre), 0)
    ends = np.quantile(narrowed, [(1 - level) / 2, (1 + level) / 2], axis=0, method="weibull")
    return np.asarray(np.vstack([means.mean(axis=0), ends]) + 0.0)  # never -0
