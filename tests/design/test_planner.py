import itertools
import math

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.special import entr
from scipy.stats import norm

from mfcd.design import Experiment, plan, read_question
from mfcd.design.joint import JointGain
from mfcd.design.local import LocalGain

TIERS = {"costs": (2.0, 8.0, 32.0), "reading": (0.6, 0.2, 0.0)}


def pairs_of(result):
    return [pick.variables[0] // 2 for pick in result.picks]


def direction_information(correlation, value, reading=0.0):
    """What one reading of B under do(A = value) says about A → B against B → A."""
    forward = norm(correlation * value, math.sqrt(1 - correlation**2 + reading**2))
    backward = norm(0, math.sqrt(1 + reading**2))

    def entropy_density(y):
        mixture = (forward.pdf(y) + backward.pdf(y)) / 2
        return -mixture * math.log(mixture)

    return quad(entropy_density, -12, 12)[0] - (forward.entropy() + backward.entropy()) / 2


@pytest.mark.parametrize("reading", [0.0, 0.8])
def test_information_matches_quadrature(pairs, reading):
    posterior = pairs([0.6], reading=[reading])
    (pick,) = plan(posterior, posterior.space(), budget=1).picks
    assert abs(pick.values[0]) == pytest.approx(3, abs=0.3)
    # `survival` is good to 0.005 nats for a shift, and the two variances differ here too.
    assert pick.information == pytest.approx(direction_information(0.6, 3, reading), abs=0.015)


def test_a_batch_spreads_over_the_open_questions(pairs):
    posterior = pairs([0.95, 0.9, 0.85], certain=1)
    result = plan(posterior, posterior.space(), budget=3)
    assert sorted(pairs_of(result)) == [0, 1, 2]
    assert not result.exhausted and not result.checks
    for pick in result.picks:
        ((cause, effect),) = pick.settles
        assert {cause, effect} == {pick.variables[0], pick.variables[0] ^ 1}


def test_pending_experiments_shape_the_plan(pairs):
    posterior = pairs([0.9, 0.9])
    for covered in (0, 1):
        pending = [Experiment((2 * covered,), (3.0,), 0)]
        result = plan(posterior, posterior.space(), budget=9, n=1, pending=pending)
        assert pairs_of(result) == [1 - covered]


def test_a_long_list_of_pending_experiments_leaves_the_uncovered_question(pairs):
    posterior = pairs([0.9, 0.9, 0.9])
    pending = [Experiment((0,), (3.0,), 0)] * 3 + [Experiment((4,), (3.0,), 0)] * 40
    assert pairs_of(plan(posterior, posterior.space(), budget=1, pending=pending)) == [1]


@pytest.mark.parametrize(("reading", "level"), [(0.1, 0), (50.0, 1)])
def test_a_cheap_fidelity_is_bought_only_if_it_reads_well_enough(pairs, reading, level):
    posterior = pairs([0.9, 0.9], costs=(0.001, 10.0), reading=(reading, 0.0))
    result = plan(posterior, posterior.space(), budget=40, n=4)
    assert [pick.level for pick in result.picks] == [level] * 4


def test_a_cheap_fidelity_that_reads_better_than_the_top_one_is_not_bounded_by_it(pairs):
    posterior = pairs([0.3] * 5 + [0.95], costs=(1.0, 2.0), reading=(0.0, 30.0))
    assert pairs_of(plan(posterior, posterior.space(), budget=2, n=1)) == [5]


@pytest.mark.parametrize("certain", [1, 16])  # more arms than a round of the search takes
def test_the_search_finds_the_best_experiment_of_a_dense_grid(pairs, certain):
    posterior = pairs([0.99, 0.7, 0.5], certain=certain, **TIERS)
    factor = np.random.default_rng(0).uniform(1, 3, len(posterior.variables))
    space = posterior.space(factor=factor, reach=1.5)
    (pick,) = plan(posterior, space, budget=100, n=1).picks
    rows, levels, columns = np.indices((6, 3, 13)).reshape(3, -1)
    gain = LocalGain(posterior, read_question("graph", posterior.variables), 1, 0, "auto")
    dense = gain(rows, np.linspace(-1.5, 1.5, 13)[columns], levels) / space.cost[rows, levels]
    assert pick.information / pick.cost >= 0.95 * dense.max()


def test_a_greedy_batch_comes_close_to_the_best_of_all_batches(pairs):
    posterior = pairs([0.8, 0.4], costs=(1.0, 2.0), reading=(1.5, 0.0))
    space = posterior.space([0, 2], doses={0: np.array([2.0]), 2: np.array([3.0])})
    picks = plan(posterior, space, budget=5).picks
    gain = JointGain.of(posterior, "graph", 1, 1, "auto")  # not the estimate that chose them

    def joint(batch):
        gain.condition(batch)
        return gain.known

    options = [Experiment((v,), (x,), level) for v, x in [(0, 2.0), (2, 3.0)] for level in (0, 1)]
    every = [
        joint(batch)
        for size in range(1, 6)
        for batch in itertools.combinations_with_replacement(options, size)
        if sum(1 + each.level for each in batch) <= 5
    ]
    greedy = joint([Experiment(pick.variables, pick.values, pick.level) for pick in picks])
    assert np.median(every) < 0.8 * max(every) and greedy > 0.9 * max(every)


def test_a_distrusted_fidelity_is_never_bought(pairs):
    posterior = pairs([0.9], costs=(1.0, 10.0), reading=(0.0, 0.0), trusted=[False, True])
    assert [pick.level for pick in plan(posterior, posterior.space(), budget=15).picks] == [1]
    assert not plan(posterior, posterior.space(), budget=9).picks


def test_one_dear_experiment_can_beat_a_batch_that_starts_cheap(pairs):
    posterior = pairs([0.2, 0.95])
    space = posterior.space(variables=[0, 2], factor=np.array([6.0, 10.0]), reach=6)
    space.cost[0] = 1.0
    # Per cost the weak pair wins, but after that the strong pair could not be paid for.
    assert pairs_of(plan(posterior, space, budget=10, n=1)) == [0]
    space.cost[:] = [[0.51], [1.0]]
    assert pairs_of(plan(posterior, space, budget=1)) == [1]


def test_only_runnable_experiments_are_suggested(pairs):
    posterior = pairs([0.9, 0.9])
    doses = {0: np.array([0.5, -2.0, 0.0]), 3: np.array([1.25])}
    result = plan(posterior, posterior.space(variables=[3, 0], doses=doses), budget=2)
    assert {(pick.variables[0], pick.values[0]) for pick in result.picks} == {(0, -2.0), (3, 1.25)}


def test_the_cheaper_end_of_an_edge_is_set(pairs):
    posterior = pairs([0.9])
    for factor in ([1.0, 3.0], [3.0, 1.0]):
        (pick,) = plan(posterior, posterior.space(factor=np.array(factor)), budget=9, n=1).picks
        assert (pick.variables[0], pick.cost) == (np.argmin(factor), 1.0)


def test_more_samples_per_experiment_tell_more(pairs):
    posterior = pairs([0.2])
    one, four = (
        plan(posterior, posterior.space(repeats=repeats), budget=1).picks[0].information
        for repeats in (1, 4)
    )
    assert one == pytest.approx(direction_information(0.2, 3), abs=0.03)
    assert 2.5 * one < four < 4.5 * one


def test_units_change_nothing_but_the_values(pairs):
    scale, center = np.array([1e3, 1, 1e-3, 5, 1, 1]), np.array([0, 273.15, 0, -40, 1e4, 0])
    plain = pairs([0.9, 0.6], certain=1, **TIERS)
    converted = pairs([0.9, 0.6], certain=1, scale=scale, center=center, **TIERS)
    first, second = (plan(each, each.space(), budget=60).picks for each in (plain, converted))
    assert len(first) > 3
    for a, b in zip(first, second, strict=True):
        assert (a.variables[0], a.level) == (b.variables[0], b.level)
        assert b.values[0] == pytest.approx(
            a.values[0] * scale[a.variables[0]] + center[a.variables[0]]
        )
        assert b.information == pytest.approx(a.information, abs=1e-5)


def test_a_certain_posterior_gets_checks_and_says_so(pairs):
    posterior = pairs([], certain=2)
    result = plan(posterior, posterior.space(), budget=1000)
    assert result.exhausted and not result.saturated
    assert sorted(pick.variables[0] for pick in result.picks) == [0, 1, 2, 3]
    assert all(0 < pick.information < 0.01 and not pick.settles for pick in result.picks)
    longer = plan(posterior, posterior.space(), budget=1000, n=8)
    assert len({(pick.variables[0], pick.values[0]) for pick in longer.picks}) == 8


def test_a_vast_budget_is_not_spent_on_an_answered_question(pairs):
    posterior = pairs([0.99], certain=1)
    result = plan(posterior, posterior.space(), budget=1e9)
    assert not result.exhausted and not result.saturated
    assert 0 < result.checks < len(result.picks) <= 6
    assert sum(pick.information for pick in result.picks) == pytest.approx(math.log(2), abs=0.02)


def test_without_limits_a_batch_ends_when_gains_dwindle(pairs):
    posterior = pairs([0.99, 0.99], certain=2)
    result = plan(posterior, posterior.space(), budget=math.inf)
    assert sorted(pairs_of(result)) == [0, 1]


def test_information_does_not_run_out_with_the_particles(pairs):
    """40 open pairs hold 40 bits, and the 128 particles could tell only 7 apart."""
    correlations = np.linspace(0.7, 0.45, 40)
    posterior = pairs(correlations)
    result = plan(posterior, posterior.space(), budget=40)
    assert not result.saturated and not result.checks
    assert sorted(pairs_of(result)) == list(range(40))
    exact = [direction_information(correlations[pair], 3) for pair in pairs_of(result)[::8]]
    errors = np.array([pick.information for pick in result.picks[::8]]) / exact - 1
    assert np.abs(errors).max() < 0.15  # the duels leave each a standard error of about 4%
    assert np.corrcoef(pairs_of(result), range(40))[0, 1] > 0.9


def test_one_experiment_can_orient_a_whole_chain(listed):
    """A chain of five has one root. Setting its middle says most about where that is."""
    models = [{(v + 1, v) if v < root else (v, v + 1): 0.9 for v in range(4)} for root in range(5)]
    posterior = listed(5, *models)
    assert plan(posterior, posterior.space(repeats=5), budget=1).picks[0].variables == (2,)


def test_an_edge_that_few_graphs_have_is_looked_for(listed):
    posterior = listed(4, *[{(0, 1): 0.8}] * 15, {(0, 1): 0.8, (3, 2): 0.5})
    (pick,) = plan(posterior, posterior.space(repeats=20), budget=1).picks
    assert pick.variables == (3,) and pick.settles == ((3, 2),)
    assert pick.information == pytest.approx(entr([1 / 16, 15 / 16]).sum(), abs=0.02)


def test_missed_edges_are_sought_where_the_data_are_thin(pairs):
    posterior = pairs([], certain=2)
    posterior.data.values[:, 1] = np.abs(posterior.data.values[:, 1])  # never seen below its centre
    (pick,) = plan(posterior, posterior.space(), budget=1).picks
    assert (pick.variables, pick.values) == ((1,), (-3,))


def test_the_reference_backend_plans_alike(pairs):
    posterior = pairs([0.9, 0.6], **TIERS)
    native, reference = (
        plan(posterior, posterior.space([0, 2]), budget=4, backend=backend).picks
        for backend in ("cpu", "torch")
    )
    assert [pick.variables for pick in native] == [pick.variables for pick in reference]
    assert [pick.information for pick in native] == pytest.approx(
        [pick.information for pick in reference], abs=1e-4
    )
