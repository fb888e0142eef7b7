from dataclasses import replace

import numpy as np
import pytest

from mfcd.design import Experiment, plan

RULES = ["round-robin", "most-doubted"]


def settings(result):
    return [(*pick.variables, *pick.values) for pick in result.picks]


def test_round_robin_goes_on_from_what_was_set_and_what_is_pending(pairs):
    posterior = pairs([0.9, 0.9])
    posterior.data.hard[0, 0], posterior.data.values[0, 0] = True, -3
    pending = [Experiment((2,), (3.0,), 0)]
    result = plan(posterior, posterior.space(), budget=6, strategy="round-robin", pending=pending)
    assert settings(result) == [(1, -3), (3, -3), (0, 3), (1, 3), (2, -3), (3, 3)]


def test_most_doubted_sets_one_end_of_each_open_pair_first(pairs):
    posterior = pairs([0.9, 0.9, 0.9], certain=2)
    pending = [Experiment((3,), (3.0,), 0)]
    result = plan(posterior, posterior.space(), budget=2, strategy="most-doubted", pending=pending)
    assert [pick.variables for pick in result.picks] == [(0,), (4,)]


def test_most_doubted_keeps_to_the_question(pairs):
    posterior = pairs([0.9, 0.9, 0.9])
    aim = {"causes_of": "E"}
    (pick,) = plan(posterior, posterior.space(), budget=1, strategy="most-doubted", about=aim).picks
    assert pick.variables[0] in (4, 5)


@pytest.mark.parametrize("strategy", RULES)
@pytest.mark.parametrize(
    ("reading", "trusted", "level"), [(1.0, True, 0), (9.0, True, 1), (0.1, False, 1)]
)
def test_rules_take_the_cheapest_useful_fidelity(pairs, strategy, reading, trusted, level):
    posterior = pairs(
        [0.9], costs=(1.0, 2.0, 8.0), reading=(reading, 0.1, 0.0), trusted=[trusted, True, True]
    )
    picks = plan(posterior, posterior.space(), budget=8, strategy=strategy).picks
    assert {pick.level for pick in picks} == {level} and sum(pick.cost for pick in picks) == 8


@pytest.mark.parametrize("strategy", RULES)
def test_rules_take_the_farther_end_first(pairs, strategy):
    posterior = pairs([0.9])
    space = replace(posterior.space([0]), low=np.array([-1.0]))
    assert settings(plan(posterior, space, budget=3, strategy=strategy)) == [
        (0, 3),
        (0, -1),
        (0, 3),
    ]
