"""Ordinary tables on which a simpler model is sure and wrong."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import mfcd
from mfcd.core.errors import MfcdWarning
from mfcd.model.scales import PLAIN
from mfcd.simulate import ordinary_system

pytestmark = pytest.mark.filterwarnings("error::mfcd.core.errors.MfcdWarning")

SURE = 0.95


def sure_pairs(posterior):
    p = posterior.edge_probabilities()
    return {a + b for a in p for b in p if a < b and p.loc[a, b] + p.loc[b, a] >= SURE}


def sure_edges(posterior):
    p = posterior.edge_probabilities().stack()
    return set(p.index[p >= SURE])


def without_misfit(table):
    """The edges' probabilities, from a fit that may mix slowly but warns of nothing else."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "the chains disagree")
        return mfcd.fit(table).edge_probabilities().to_numpy()


def test_a_pair_of_counts(random):
    a = random.poisson(10, 500)
    assert sure_pairs(mfcd.fit(pd.DataFrame({"A": a, "B": random.poisson(a / 2)}))) == {"AB"}


@pytest.mark.parametrize(
    "read",
    [
        lambda x: x.clip(min=0),
        lambda x: x > 0,
        lambda x: 1 + np.digitize(x, [-1.5, -0.5, 0.5, 1.5]),
    ],
    ids=["floor", "yes or no", "1 to 5"],
)
def test_a_chain_that_is_read_coarsely(random, read):
    values = read(random.standard_normal((1000, 3)).cumsum(axis=1))
    assert {"AB", "BC"} <= sure_pairs(mfcd.fit(pd.DataFrame(values, columns=list("ABC"))))


def test_a_chain_behind_a_floor_has_no_third_pair(random):
    values = random.standard_normal((1000, 3)).cumsum(axis=1).clip(min=0)
    assert sure_pairs(mfcd.fit(pd.DataFrame(values, columns=list("ABC")))) == {"AB", "BC"}


@pytest.mark.parametrize("middle", ["binary", "count", "uneven"])
def test_shape_alone_is_never_sure_of_a_direction(random, middle):
    a, noise, last = random.standard_normal((3, 1000))
    b = {
        "binary": 1.0 * (random.random(1000) < expit(2 * a)),
        "count": random.poisson(np.exp(0.5 + 0.7 * a)),
        "uneven": a + np.exp(0.5 * a) * noise,
    }[middle]
    table = pd.DataFrame({"A": a, "B": b, "C": b + 0.7 * last})
    study = mfcd.Study(table)
    assert sure_pairs(study.posterior) == {"AB", "BC"} and not sure_edges(study.posterior)
    assert study.ask()["information"].iloc[0] > 0.05


def test_one_experiment_settles_what_shape_left_in_doubt(random):
    a = np.append(random.standard_normal(1000), np.full(30, 1.5))
    table = pd.DataFrame({"A": a, "B": random.poisson(np.exp(0.5 + 0.7 * a))})
    table["intervention"] = [""] * 1000 + ["A"] * 30
    assert mfcd.fit(table).edge_probabilities().loc["A", "B"] > 0.99


@pytest.mark.parametrize("kind", ["count", "amount"])
def test_dropout_keeps_a_collider_and_its_predictions(random, kind):
    a, b, noise = random.standard_normal((3, 1000))
    mean = np.exp(2.3 + 0.5 * a + 0.5 * b)
    z = random.poisson(mean) if kind == "count" else mean * np.exp(0.3 * noise - 0.045)
    posterior = mfcd.fit(pd.DataFrame({"A": a, "B": b, "Z": z * (random.random(1000) < 0.65)}))
    assert set(posterior.graph().edges) == {("A", "Z"), ("B", "Z")}
    # The share of zeros at A = B = 1 has a standard error of 4% of the mean, and the draws add 3%.
    predicted = posterior.predict({"A": 1, "B": 1}).loc["Z"]
    assert predicted["mean"] == pytest.approx(0.65 * np.exp(3.3), rel=0.2)
    assert predicted["lower"] == 0


@pytest.mark.parametrize("kind", ["count", "ordinal", "floor"])
def test_zeros_without_a_cause_of_their_own_need_no_second_part(chain_of, kind):
    table = chain_of(["continuous", "continuous" if kind == "floor" else kind], 1000)
    model = mfcd.fit(table.assign(B=table["B"].clip(lower=0)))._model
    evidences = model.switched(False, True).scorer.evidences(1, [0])
    assert not model.shapes and max(evidences, key=evidences.get) != "two-part"


def test_a_wide_log_normal_column_has_no_outliers(random):
    a, noise = random.standard_normal((2, 1000))
    posterior = mfcd.fit(pd.DataFrame({"A": a, "B": np.exp(3 * a + 1.5 * noise)}))
    assert sure_pairs(posterior) == {"AB"} and posterior.diagnostics.figures["outliers"] == 0


def test_deep_cheap_knockdowns_of_a_multiplicative_system_stay_faithful(random):
    def rows(count, start=None):
        logs = random.standard_normal((count, 3))
        logs[:, 0] = logs[:, 0] if start is None else start
        return pd.DataFrame(50 * np.exp(logs.cumsum(axis=1)), columns=list("ABC"))

    knockdowns = rows(10, start=-14).assign(intervention="A", fidelity="cheap")
    table = pd.concat([rows(400).assign(intervention="", fidelity="real"), knockdowns])
    posterior = mfcd.fit(table, [mfcd.Fidelity("cheap", 1), mfcd.Fidelity("real", 10)])
    assert posterior.trusted.all() and posterior.fidelities()["departure"].max() == 0


def test_a_needless_parent_does_not_buy_a_better_basis(random):
    x = random.standard_normal((1000, 6))
    x[:, 5] = 1.4 * np.tanh(1.5 * x[:, :4]).sum(axis=1) + 0.7 * x[:, 5]
    p = mfcd.fit(pd.DataFrame(x, columns=list("ABCDEY"))).edge_probabilities()["Y"]
    assert p[list("ABCD")].min() > SURE and p["E"] < 0.1


def test_a_clinical_table(random):
    age, shift = random.normal(55, 12, 800), random.integers(0, 2, 800)
    treated = 1 * (random.random(800) < expit((age - 55) / 10))
    marker = 5 - 1.2 * treated + 0.8 * shift + random.standard_normal(800)
    grade = np.digitize(marker + 0.7 * random.standard_normal(800), [3.3, 4.3, 5.3, 6.3])
    names = ["age", "treated", "shift", "marker", "grade"]
    posterior = mfcd.fit(pd.DataFrame(np.c_[age, treated, shift, marker, grade], columns=names))
    edges = {("age", "treated"), ("treated", "marker"), ("shift", "marker"), ("marker", "grade")}
    assert set() < sure_edges(posterior) <= edges
    assert set(map(frozenset, posterior.graph().edges)) == set(map(frozenset, edges))


@pytest.mark.parametrize("seed", range(3))
def test_a_linear_screen_is_solved_with_no_extra_machinery(seed):
    system = ordinary_system("linear", seed=seed)
    observed = system.sample(1000, seed=seed).assign(intervention="")
    posterior = mfcd.fit(pd.concat([observed, system.screen(seed=seed)]))
    assert ((posterior.edge_probabilities().to_numpy() > 0.5) == system.adjacency).all()
    model = posterior._model
    assert not (model.curves or model.shapes or model.cells.wild.any())
    assert all(scale is PLAIN for scale in model.cells.scales)


def test_clean_batches_share_their_mechanisms(colliders, random):
    table = colliders.rows(600, random).assign(day=np.arange(600) // 150)
    model = mfcd.fit(table, batch="day")._model
    evidences = model.switched(False, True).scorer.evidences(2, [0, 1])
    assert not model.shapes and evidences["continuous"] > evidences["continuous by batch"] + 5


def test_batches_with_other_slopes_and_noise_make_no_edges(linear, random):
    systems = [linear({"AB": slope, "BC": 1.0}, 4, noise) for slope, noise in [(0.5, 1), (2, 3)]]
    days = [system.rows(400, random).assign(day=day) for day, system in enumerate(systems)]
    with pytest.warns(MfcdWarning, match="noise or slopes differ between batches"):
        posterior = mfcd.fit(pd.concat(days), batch="day")
    assert sure_pairs(posterior) == {"AB", "BC"} and posterior.graph().number_of_edges() == 2


def test_many_blank_cells_are_no_misfit():
    system = ordinary_system("linear", variables=8, seed=0)
    table = system.sample(500)
    p = without_misfit(table.mask(np.random.default_rng(0).random(table.shape) < 0.3))
    # A graph with two edges fewer has a likelihood within 6 nats, so some pairs are rightly open.
    joined, true = p + p.T, system.adjacency | system.adjacency.T
    assert joined[true].min() > 0.05 and joined[~true].max() < 0.95


def test_a_dense_graph_is_no_misfit():
    system = ordinary_system("linear", variables=30, edges_per_variable=5, seed=0)
    assert (without_misfit(system.sample(1000))[system.adjacency] > 0.5).mean() > 0.8


def test_a_rounded_sum_is_named(random):
    a, b = random.standard_normal((2, 500))
    with pytest.warns(MfcdWarning) as caught:
        mfcd.fit(pd.DataFrame({"A": a, "B": b, "D": a + b}).round(2))
    assert any("'D' is determined by 'A' and 'B'" in str(each.message) for each in caught)


def test_four_rows_leave_the_prior_s_doubt(colliders, random):
    study = mfcd.Study(colliders.rows(4, random))
    p = study.posterior.edge_probabilities().to_numpy()[~np.eye(6, dtype=bool)]
    # Beforehand a pair is joined with probability 2 / (2 + 6), in either direction.
    assert 1 / 16 < p.mean() < 1 / 4 and p.min() > 0.02 and p.max() < 0.5
    assert study.ask()["information"].iloc[0] > 0.05


def test_far_cheap_knockouts_of_a_saturating_system_stay_trusted(random):
    def rows(count, **settings):
        columns, cause = {}, 1.0
        for name in "ABCD":
            own = 1.2 * cause**2 / (0.2 + cause**2) + 0.05 * random.standard_normal(count)
            columns[name] = cause = np.full(count, settings[name]) if name in settings else own
        return pd.DataFrame(columns).assign(intervention=";".join(settings))

    knockouts = pd.concat(rows(3, **{name: 0.0}) for name in "ABC")
    table = pd.concat([rows(300).assign(fidelity="real"), knockouts.assign(fidelity="cheap")])
    posterior = mfcd.fit(table, [mfcd.Fidelity("cheap", 1), mfcd.Fidelity("real", 10)])
    assert posterior.fidelities()["trusted"].all()
    assert set(posterior.graph().edges) == {("A", "B"), ("B", "C"), ("C", "D")}
