"""Each ordinary system has the trait that its name promises."""

import networkx as nx
import numpy as np
import pytest
from scipy import stats

from mfcd import InputError
from mfcd.simulate import ordinary_system
from mfcd.simulate.ordinary import KINDS

N = 20_000
ERROR = 4 * np.sqrt(2 / N)  # four standard errors of a standardised mean, with the calibration's


def drawn(kind, seed=1, **options):
    system = ordinary_system(kind, seed=seed, **options)
    return system, system.sample(N, seed=7).to_numpy()


def regress(x, adjacency):
    """The weights (d, d) and residuals (n, d) of each column on its parents."""
    x, weights = x - x.mean(axis=0), np.zeros(adjacency.shape)
    for child, parents in enumerate(adjacency.T):
        weights[parents, child] = np.linalg.lstsq(x[:, parents], x[:, child], rcond=None)[0]
    return weights, x - x @ weights


def dependent_pairs(x, adjacency):
    """How many pairs of residuals are correlated beyond chance."""
    correlation = np.corrcoef(regress(x, adjacency)[1].T)
    return np.triu(np.abs(correlation) > 5 / np.sqrt(N), 1).sum()


@pytest.mark.parametrize("kind", KINDS)
def test_a_seed_fixes_the_system_and_its_samples(kind):
    first, again = ordinary_system(kind, seed=3), ordinary_system(kind, seed=3)
    assert first.sample(20, seed=1).equals(again.sample(20, seed=1))
    assert not first.sample(20, seed=1).equals(first.sample(20, seed=2))
    assert first.screen(2, seed=1).equals(again.screen(2, seed=1))
    linear = ordinary_system("linear", seed=3).adjacency
    assert (first.adjacency != linear).sum() == (3 if kind == "feedback" else 0)


@pytest.mark.parametrize("kind", KINDS)
def test_a_screen_sets_each_variable_to_its_5_or_95_percent_point(kind):
    system, x = drawn(kind)
    screen, slack, high = system.screen(30), 4 * np.sqrt(2 * 0.05 * 0.95 / N), []
    for name, column in zip(system.variables, x.T, strict=True):
        own = screen.loc[screen["intervention"] == name, name]
        (value,) = own.unique()
        below, up_to = (column < value).mean(), (column <= value).mean()
        assert len(own) == 30 and any(below - slack < p < up_to + slack for p in (0.05, 0.95))
        assert (system.sample(2, {name: value})[name] == value).all()
        high.append(up_to > 0.9)
    assert 0 < sum(high) < 15


@pytest.mark.parametrize("kind", KINDS)
def test_the_smallest_and_the_emptiest_systems_work(kind):
    for options in ({"variables": 2}, {"edges_per_variable": 0}):
        screen = ordinary_system(kind, **options).screen(2)
        assert np.isfinite(screen.drop(columns="intervention")).all(axis=None)


@pytest.mark.parametrize(
    "kind", ["linear", "distorted", "multiplicative", "saturating", "floor", "binary", "counts"]
)
def test_setting_a_cause_without_parents_is_the_same_as_seeing_it(kind):
    system = ordinary_system(kind, 2, edges_per_variable=1)
    cause, effect = np.array(system.variables)[np.argwhere(system.adjacency)[0]]
    rows = system.sample(N, seed=1).sort_values(cause)
    near = rows.iloc[int(0.84 * N) : int(0.86 * N)]
    value = near[cause].iloc[len(near) // 2]
    near = rows[rows[cause].between(near[cause].min(), near[cause].max())]
    outcome = system.sample(2000, {cause: value}, seed=2)[effect]
    assert stats.ks_2samp(outcome, near[effect]).pvalue > 1e-3
    assert stats.ks_2samp(outcome, rows[effect]).pvalue < 1e-6


def test_graphs_have_about_22_edges_in_a_hidden_order():
    graphs = np.array([ordinary_system("linear", seed=seed).adjacency for seed in range(30)])
    edges, forward = graphs.sum(axis=(1, 2)), np.triu(graphs).sum(axis=(1, 2))
    assert abs(edges.mean() - 22.5) < 4 * stats.sem(edges)
    assert abs((forward / edges).mean() - 0.5) < 4 * stats.sem(forward / edges)


def test_linear_is_standardised_with_weights_and_noise_in_range():
    system, x = drawn("linear")
    assert np.abs(x.mean(axis=0)).max() < ERROR and np.abs(x.std(axis=0) - 1).max() < ERROR
    weights, residuals = regress(x, system.adjacency)
    ratio = (weights / residuals.std(axis=0))[system.adjacency]  # standardising keeps it
    assert 0.5 / 1.2 - ERROR < np.abs(ratio).min() and np.abs(ratio).max() < 1.2 / 0.5 + ERROR
    assert ratio.min() < 0 < ratio.max()
    assert dependent_pairs(x, system.adjacency) == 0


def test_heavy_tails_are_students():
    system, x = drawn("heavy-tails")
    root = x[:, system.adjacency.sum(axis=0).argmin()]
    # Fisher's information gives the degrees a standard error of 0.05.
    assert stats.t.fit(root)[0] == pytest.approx(2.5, abs=0.2)


def test_uneven_noise_depends_on_the_parents():
    system, x = drawn("uneven-noise")
    weights, residuals = regress(x, system.adjacency)
    for child in np.flatnonzero(system.adjacency.any(axis=0)):
        parents, size = x[:, system.adjacency[:, child]], np.abs(residuals[:, child])
        features = np.c_[
            np.ones(N), parents, (parents[:, :, None] * parents[:, None]).reshape(N, -1)
        ]
        fitted = features @ np.linalg.lstsq(features, size, rcond=None)[0]
        assert fitted.var() / size.var() > 0.05  # by chance, about 0.001


@pytest.mark.parametrize("kind", ["distorted", "multiplicative"])
def test_curved_readings_are_linear_in_their_normal_scores(kind):
    system, x = drawn(kind)
    assert (stats.normaltest(x).pvalue < 1e-6).all()
    scores = stats.norm.ppf(stats.rankdata(x, axis=0) / (N + 1))
    assert dependent_pairs(scores, system.adjacency) == 0
    if kind == "multiplicative":
        assert (stats.normaltest(np.log(x)).pvalue > 1e-4).all()


def test_saturating_mechanisms_level_off():
    system = ordinary_system("saturating", 2, edges_per_variable=1)
    cause, effect = np.array(system.variables)[np.argwhere(system.adjacency)[0]]
    low, high, higher = (system.sample(1, {cause: x})[effect][0] for x in (-100, 100, 1000))
    assert abs(higher - high) < 0.01 * abs(high - low)


@pytest.mark.parametrize("passed_on", [False, True])
def test_a_floor_cuts_half_of_the_variables_at_their_30_percent_point(passed_on):
    system, x = drawn("floor", floor_passed_on=passed_on)
    cut = x.min(axis=0) == 0
    assert cut.sum() == 8 and np.abs((x[:, cut] == 0).mean(axis=0) - 0.3).max() < ERROR / 2
    # Only if the cut value is passed on does an uncut child follow its parents' readings exactly.
    residuals = regress(x, system.adjacency)[1]
    bends = [
        abs(np.corrcoef(x[:, cause] == 0, residuals[:, effect])[0, 1])
        for cause, effect in np.argwhere(system.adjacency & cut[:, None] & ~cut)
    ]
    assert (max(bends) < 4 / np.sqrt(N)) == passed_on


def test_half_of_a_binary_system_is_logistic():
    assert sum(set(column) == {0, 1} for column in drawn("binary")[1].T) == 8
    systems = (ordinary_system("binary", 2, seed, edges_per_variable=1) for seed in range(20))
    system = next(s for s in systems if s.variables[s.adjacency.any(axis=0).argmax()] in s.doses)
    cause, effect = np.array(system.variables)[np.argwhere(system.adjacency)[0]]
    p = np.array([system.sample(N, {cause: x}, seed=x + 1)[effect].mean() for x in (-1, 0, 1)])
    curvature, variance = np.log(p / (1 - p)) @ [1, -2, 1], 1 / (N * p * (1 - p)) @ [1, 4, 1]
    assert abs(curvature) < 4 * np.sqrt(variance)


def test_counts_are_overdispersed_with_a_mean_near_3():
    _, x = drawn("counts")
    assert (x >= 0).all() and not (x % 1).any()
    assert (np.abs(x.mean(axis=0) - 3) < 1 + ERROR * x.std(axis=0)).all()
    assert (x.var(axis=0) > 1.1 * x.mean(axis=0)).all()


@pytest.mark.parametrize("kind, least, most", [("hidden-pairs", 4, 4), ("hidden-factors", 36, 72)])
def test_hidden_causes_join_variables_that_have_no_edge(kind, least, most):
    system, x = drawn(kind, edges_per_variable=0)
    assert x.shape == (N, 15) and least <= dependent_pairs(x, system.adjacency) <= most


def test_reading_noise_adds_its_variance_and_is_not_passed_on():
    (_, clean), (_, noisy) = drawn("linear"), drawn("reading-noise")
    added = np.cov(noisy.T) - np.cov(clean.T)
    assert np.abs(added - 0.35**2 * np.eye(15)).max() < 2 * ERROR


@pytest.mark.parametrize("seed", range(3))
def test_feedback_is_at_equilibrium_and_runs_both_ways(seed):
    system = ordinary_system("feedback", seed=seed)
    loop = nx.find_cycle(nx.DiGraph(system.adjacency))
    assert len(loop) >= 3 and not (system.adjacency & system.adjacency.T).any()
    # With shared noise, the effects of unit changes are exact: total = (I - weights)⁻¹, rescaled.
    total = np.array(
        [
            (system.sample(1, {name: 1}) - system.sample(1, {name: 0})).to_numpy()[0]
            for name in system.variables
        ]
    )
    assert all(total[i, j] != 0 and total[j, i] != 0 for i, j in loop)
    assert (
        (np.abs(np.linalg.inv(total)) > 1e-9) == system.adjacency | np.eye(15, dtype=bool)
    ).all()


@pytest.mark.parametrize(
    "kind, value", [("binary", 0.5), ("counts", 1.5), ("floor", -1), ("multiplicative", 0)]
)
def test_a_value_that_a_variable_cannot_take_is_refused(kind, value):
    system = ordinary_system(kind)
    name = next(iter(system.doses))
    with pytest.raises(InputError, match=f"'{name}' cannot take"):
        system.sample(1, {name: value})


@pytest.mark.parametrize(
    "options, named",
    [
        ({"kind": "lineer"}, "kind"),
        ({"variables": 1}, "variables"),
        ({"seed": -1}, "seed"),
        ({"floor_passed_on": True}, "floor_passed_on"),
    ],
)
def test_bad_options_are_named(options, named):
    with pytest.raises(InputError, match=named):
        ordinary_system(**{"kind": "linear"} | options)
