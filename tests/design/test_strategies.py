import itertools
import math

import numpy as np
import pytest

from mfcd import InputError
from mfcd.design import STRATEGIES, Experiment, plan

TIERS = {"costs": (2.0, 8.0, 32.0), "reading": (0.3, 0.1, 0.0)}


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_plans_keep_to_budget_count_and_space(pairs, strategy):
    posterior = pairs([0.9, 0.5], **TIERS)
    random = np.random.default_rng(0)
    for budget, n in [(0, None), (1.9, 3), (9, None), (75, None), (200, 2), (math.inf, None)]:
        factor = random.uniform(1, 1.5, 3)
        space = posterior.space([3, 0, 1], doses={0: np.array([-1.0, 2.0])}, factor=factor)
        result = plan(posterior, space, budget=budget, n=n, strategy=strategy, seed=1)
        assert sum(pick.cost for pick in result.picks) <= budget
        assert len(result.picks) <= (n or 100)
        cheapest = space.cost[:, -1].min() if strategy.endswith("real") else space.cost.min()
        assert bool(result.picks) == (strategy != "none" and cheapest <= budget)
        for pick in result.picks:
            assert pick.cost == space.cost[space.variables.index(pick.variables[0]), pick.level]
            assert pick.values[0] in (-1, 2) if pick.variables[0] == 0 else abs(pick.values[0]) <= 3
        again = plan(posterior, space, budget=budget, n=n, strategy=strategy, seed=1)
        assert repr(again) == repr(result)


def test_decimal_costs_fill_a_decimal_budget(pairs):
    posterior = pairs([0.9], costs=(0.1,))
    assert len(plan(posterior, posterior.space(), budget=0.3, strategy="random").picks) == 3


@pytest.mark.parametrize("family", ["ait", "cbed"])
def test_baselines_find_the_open_question_at_their_fidelities(pairs, family):
    posterior = pairs([0.9], certain=2, **TIERS)
    real, anywhere = (
        plan(posterior, posterior.space(), budget=320, strategy=f"{family}-{kind}").picks
        for kind in ("real", "random")
    )
    assert real[0].variables[0] in (0, 1) and abs(real[0].values[0]) > 2.5
    assert (anywhere[0].variables[0], anywhere[0].values[0]) == (
        real[0].variables[0],
        real[0].values[0],
    )
    assert [pick.level for pick in real] == [2] * 10
    assert {pick.level for pick in anywhere} == {0, 1, 2}


def test_soft_batches_vary_and_favour_information(pairs):
    posterior = pairs([0.9], certain=2)
    batches = [
        [pick.variables[0] for pick in plan(posterior, posterior.space(), **options).picks]
        for options in ({"budget": 3, "strategy": "soft", "seed": seed} for seed in range(20))
    ]
    assert all(len(set(batch)) == 3 for batch in batches)
    assert sum(batch[0] in (0, 1) for batch in batches) >= 18  # odds of e⁵ to 2
    assert len({batch[2] for batch in batches}) > 2


def test_random_plans_differ_from_round_to_round(pairs):
    posterior = pairs([0.9])
    first, second = (
        plan(posterior, posterior.space(), budget=1, strategy="random", pending=pending).picks[0]
        for pending in ([], [Experiment((0,), (1.0,), 0)])
    )
    assert first.values[0] != second.values[0]


class Fixed:
    def __init__(self, choices):
        self.choices = choices

    def choose(self, request):
        self.request = request
        return self.choices


def test_a_users_strategy_is_followed_as_far_as_the_budget_goes(pairs):
    posterior = pairs([0.9, 0.9], **TIERS)
    strategy = Fixed(itertools.cycle([("B", 1.5, "f0"), ("A", 2, "f1")]))
    space = posterior.space([0, 1], doses={0: np.array([2.0])})
    pending = [Experiment((0,), (3.0,), 2)]
    result = plan(posterior, space, budget=19, strategy=strategy, pending=pending)
    assert [(pick.variables[0], pick.values[0], pick.cost) for pick in result.picks] == [
        (1, 1.5, 2),
        (0, 2, 8),
        (1, 1.5, 2),
    ]
    request = strategy.request
    assert request.pending == [("A", 3.0, "f2")]
    assert (request.bounds["B"], request.doses) == ((-3, 3), {"A": [2.0]})
    assert request.costs.loc["B", "f1"] == 8


def test_a_users_strategy_can_ask_for_information(pairs):
    posterior = pairs([0.99, 0.99])
    strategy = Fixed([])
    plan(posterior, posterior.space(), budget=1, strategy=strategy)
    both = [("A", 3, "f0"), ("C", 3, "f0")]
    assert strategy.request.information(both) == pytest.approx([0.66, 0.66], abs=0.04)
    assert strategy.request.information(both, both[:1]) == pytest.approx([0.02, 0.66], abs=0.04)


@pytest.mark.parametrize(
    ("strategy", "message"),
    [
        ("cbed_real", "nearest is 'cbed-real'"),
        (Fixed, "an object with a method choose"),
        (Fixed(None), "must return experiments"),
        (Fixed([("A", 0.0)]), r"\(variable, value, fidelity\)"),
        (Fixed([("C", 0.0, "f0")]), "settable variable.*'C'"),
        (Fixed([("B", 0.0, "f9")]), "fidelity.*'f9'"),
        (Fixed([("B", math.nan, "f0")]), "'B' can be set from -3 to 3"),
        (Fixed([(("A", "B"), (2.0, 0.0), "f0")]), "sets 2 variables, but max_targets is 1"),
        (Fixed([(("B", "B"), (0.0, 1.0), "f0")]), "distinct variables, and a value for each"),
        (Fixed([("A", 1.0, "f0")]), "not one of the doses of 'A'"),
    ],
)
def test_bad_strategies_are_refused(pairs, strategy, message):
    posterior = pairs([0.9, 0.9])
    space = posterior.space([0, 1], doses={0: np.array([2.0])})
    with pytest.raises(InputError, match=message):
        plan(posterior, space, budget=5, strategy=strategy)
