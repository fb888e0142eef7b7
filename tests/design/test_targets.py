"""Several targets in one experiment."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pytest

import mfcd
from mfcd import InputError
from mfcd.design import STRATEGIES, Experiment, plan, read_question
from mfcd.design.gain import padded
from mfcd.design.local import LocalGain
from mfcd.simulate import ordinary_system


def test_one_experiment_settles_several_pairs_and_sets_no_pair_twice(pairs):
    posterior = pairs([0.99, 0.99, 0.99], certain=1)
    (pick,) = plan(posterior, posterior.space(), budget=9, n=1, max_targets=5).picks
    assert [variable // 2 for variable in pick.variables] == [0, 1, 2]
    assert pick.information == pytest.approx(3 * math.log(2), abs=0.1)
    assert pick.cost == 1 and len(pick.settles) == 3


def test_values_are_chosen_so_that_effects_do_not_cancel(listed):
    """C has both parents or neither. Their weights differ in sign, so their values must too."""
    posterior = listed(3, {(0, 2): 0.3, (1, 2): -0.3}, {})
    (pick,) = plan(posterior, posterior.space([0, 1]), budget=1, max_targets=2).picks
    assert sorted(pick.values) == [-3, 3]


@pytest.mark.parametrize(("share", "targets"), [(0.0, 3), (0.5, 2), (1.5, 1)])
def test_a_further_target_must_be_worth_what_it_adds_to_the_cost(pairs, share, targets):
    posterior = pairs([0.95, 0.9, 0.2])
    space = replace(posterior.space(), extra_target_cost=share)
    (pick,) = plan(posterior, space, budget=9, n=1, max_targets=3).picks
    assert (len(pick.variables), pick.cost) == (targets, 1 + share * (targets - 1))


def test_the_fidelity_is_chosen_for_the_whole_set(pairs):
    """Only the dear instrument sees the weak pairs, which together outweigh the strong one."""
    posterior = pairs([0.99, 0.5, 0.5, 0.5, 0.5], costs=(1.0, 2.0), reading=(1.2, 0.0))
    one, five = (
        plan(posterior, posterior.space(), budget=9, n=1, max_targets=k).picks[0] for k in (1, 5)
    )
    assert (one.level, five.level, len(five.variables)) == (0, 1, 5)


def test_pending_sets_and_controls_count(pairs):
    posterior = pairs([0.99, 0.99, 0.99])
    pending = [Experiment((0, 4), (3.0, 3.0), 0), Experiment((), (), 0)]
    for strategy in ("information-per-cost", "most-doubted", "cbed-real"):
        result = plan(posterior, posterior.space(), budget=1, pending=pending, strategy=strategy)
        assert result.picks[0].variables[0] in (2, 3)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_sets_keep_to_the_budget(pairs, strategy):
    posterior = pairs([0.9, 0.8, 0.7])
    space = replace(posterior.space(factor=np.linspace(1, 2, 6)), extra_target_cost=0.25)
    picks = plan(posterior, space, budget=5, strategy=strategy, max_targets=3).picks
    assert sum(pick.cost for pick in picks) <= 5
    for pick in picks:
        own = space.cost[list(pick.variables), 0]
        assert pick.cost == pytest.approx(own.max() + (own.sum() - own.max()) / 4)
        assert len(set(pick.variables)) == len(pick.values) <= 3
    if strategy in ("round-robin", "most-doubted", "random"):
        assert len(picks[0].variables) == 3


def test_a_users_strategy_can_set_several(pairs):
    class Both:
        def choose(self, request):
            self.pending = request.pending
            return itertools.repeat((("C", "A"), (1.0, -2.0), "f0"))

    posterior, strategy = pairs([0.9, 0.9]), Both()
    pending = [Experiment((1, 3), (1.0, 2.0), 0)]
    result = plan(
        posterior, posterior.space(), budget=1, strategy=strategy, max_targets=2, pending=pending
    )
    assert [(pick.variables, pick.values) for pick in result.picks] == [((0, 2), (-2, 1))]
    assert strategy.pending == [(("B", "D"), (1.0, 2.0), "f0")]


def test_more_targets_than_can_be_set_are_refused(pairs):
    posterior = pairs([0.9, 0.9])
    with pytest.raises(InputError, match=r"^max_targets is 3, but only 2 variables can be set$"):
        plan(posterior, posterior.space([0, 2]), budget=1, max_targets=3)


def test_the_gain_of_a_set_that_was_built_up_is_that_of_the_whole():
    """On a curved posterior, where shapes alone would tell equivalent graphs apart."""
    system = ordinary_system("saturating", 6, seed=3)
    posterior = mfcd.fit(
        system.sample(80), method_options={"mechanism": "nonlinear", "effort": 0.2}
    )
    gain = LocalGain(posterior, read_question("graph", posterior.variables), 5, 0, "auto")
    base, others = Experiment((0, 1), (2.0, -2.0), 0), np.arange(2, 6)
    whole = gain(*padded([Experiment((0, 1, v), (2.0, -2.0, 1.5), 0) for v in others]))
    added = gain.extending(base, others, np.full(4, 1.5))
    assert np.abs(added).max() > 0.1
    assert gain(*padded([base])) + added == pytest.approx(whole, abs=1e-3)
