"""Learning from failed experiments where not to go."""

import math

import networkx as nx
import numpy as np
import pytest
from scipy import stats

from mfcd import InputError, cbo
from mfcd.cbo.classifier import classify
from mfcd.cbo.problem import Lever, Problem
from mfcd.cbo.success import Success

pytestmark = pytest.mark.filterwarnings("ignore::mfcd.MfcdWarning", "error::RuntimeWarning")

SQUARE = nx.DiGraph([("A", "Y"), ("B", "Y")]), "Y", {"A": (0, 1), "B": (0, 1)}
PROBLEM = Problem("Y", False, dict.fromkeys("AB", Lever(0, 1)))


def slope(x):
    return 2 * x["A"] + x["B"] - x["A"] ** 2


def model(values, works, names="AB"):
    worked, failed = (
        [dict(zip(names, x, strict=True)) for x in values[rows]] for rows in (works, ~works)
    )
    return Success(PROBLEM, worked, failed)


@pytest.mark.parametrize("seed", range(3))
def test_an_undeclared_limit_is_approached(seed):
    result = cbo.maximize(
        lambda x: slope(x) if x["A"] + x["B"] <= 1 else math.nan, *SQUARE, seed=seed
    )
    assert 1.2 < slope(result.intervention) <= 1.25


def test_an_experiment_may_raise_where_it_fails():
    result = cbo.maximize(lambda x: x["A"] + 0 * math.sqrt(0.6 - x["A"]), *SQUARE)
    assert 0.57 < result.intervention["A"] <= 0.6


def test_the_middle_is_tried_when_the_edges_fail():
    def experiment(x):
        return slope(x) if math.hypot(x["A"] - 0.45, x["B"] - 0.55) < 0.3 else math.nan

    assert "done" in set(cbo.maximize(experiment, *SQUARE).history["state"][:10])


def test_failures_by_chance_do_not_hide_the_optimum():
    calls = []

    def experiment(x):
        calls.append(x)
        return math.hypot(x["A"] - 0.3, x["B"] - 0.6) ** 2 if len(calls) % 3 else math.nan

    result = cbo.minimize(experiment, *SQUARE)
    assert result.intervention == pytest.approx({"A": 0.3, "B": 0.6}, abs=0.05)


@pytest.mark.parametrize(
    ("outcome", "budget", "error", "runs"),
    [
        (lambda: 1 / 0, 100, ZeroDivisionError, 5),
        (lambda: 1 / 0, 6, ZeroDivisionError, 3),
        (lambda: None, 100, InputError, 5),
        (lambda: math.nan, 100, InputError, 10),
    ],
)
def test_an_experiment_that_never_works_soon_raises(outcome, budget, error, runs):
    with pytest.raises(error) as caught:
        cbo.minimize(lambda _: outcome(), *SQUARE, budget=budget)
    assert len(caught.value.optimizer.result.history) == runs


@pytest.mark.parametrize(
    "works",
    [
        lambda x: x.sum(1) < 1,
        lambda x: np.linalg.norm(x - 0.5, axis=1) > 0.35,
        lambda x: x[:, 1] < 0.7,
    ],
)
def test_a_region_of_any_shape_is_learned(works):
    known, fresh = np.split(np.random.default_rng(0).random((1060, 2)), [60])
    predicted = model(known, works(known)).log_probability(("A", "B"), fresh) > np.log(0.5)
    assert np.mean(predicted == works(fresh)) > 0.9


def test_failures_by_chance_give_their_rate_everywhere():
    random = np.random.default_rng(0)
    known, works = random.random((80, 2)), random.random(80) > 0.3
    log_probability = model(known, works).log_probability(("A", "B"), random.random((200, 2)))
    assert np.quantile(np.abs(np.exp(log_probability) - works.mean()), 0.9) < 0.1


def test_a_value_that_fails_alone_is_suspect_in_other_sets():
    known = np.linspace(0, 1, 12)[:, None]
    success = model(known, known[:, 0] < 0.5, "A")
    low, high = np.exp(success.log_probability(("A", "B"), np.array([[0.1, 0.5], [0.9, 0.5]])))
    assert low > 0.7 and high < 0.3


@pytest.mark.parametrize("chance", [0, 0.2])
def test_expectation_propagation_agrees_with_monte_carlo(chance):
    """It is an approximation, so the tolerances are its own error, not the sample's."""
    x, sign = np.array([0, 0.3, 0.5, 0.7, 1, 0.6]), np.array([1, 1, 1, -1, -1])
    covariance, mean = np.exp(-2 * np.subtract.outer(x, x) ** 2) + 1e-3 * np.eye(6), 0.3 - x / 2
    draws = stats.multivariate_normal(mean, covariance).rvs(400_000, random_state=0)
    works = (1 - chance) * (draws[:, :5] > 0)
    likelihood = np.where(sign > 0, works, 1 - works).prod(1)

    fitted = classify(mean[None, :5], covariance[None, :5, :5], sign > 0, np.array([chance]))
    found = fitted.log_probability(mean[None, 5:], covariance[5:, 5:], covariance[None, :5, 5:])
    above = np.exp(found.item()) / (1 - chance)
    assert fitted.log_evidence.item() == pytest.approx(np.log(likelihood.mean()), abs=0.15)
    assert above == pytest.approx(np.average(draws[:, 5] > 0, weights=likelihood), abs=0.05)
