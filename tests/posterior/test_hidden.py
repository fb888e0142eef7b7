"""Hidden causes, and reading noise that nobody declared."""

from math import comb

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.stats import multivariate_normal

import mfcd
from mfcd.model.hidden import Conditions, Lines
from mfcd.simulate import expected_shd, ordinary_system, paper_fidelities, random_model
from mfcd.simulate.oracles import ask_oracle

pytestmark = pytest.mark.filterwarnings("error::mfcd.core.errors.MfcdWarning")

# E and F are hidden. So A and B go together, and B's effect on C looks larger than it is.
CONFOUNDED = {"EA": 1.0, "EB": 1.0, "BC": 0.5, "FB": 1.0, "FC": 1.0, "CD": 0.8}


def screen(system, random, shown, observed=600, replicates=80):
    parts = [system.rows(observed, random)]
    for name in shown:
        parts.append(system.rows(replicates, random, **{name: random.uniform(-4, 4, replicates)}))
    return pd.concat(parts, ignore_index=True)[[*shown, "intervention"]]


def with_screen(system):
    return pd.concat([system.sample(1000).assign(intervention=""), system.screen()])


@pytest.fixture
def table(linear, random):
    return screen(linear(CONFOUNDED, 6), random, "ABCD")


def largest_log_likelihood(model, graph):
    """Of a linear system with one hidden cause, from each condition's joint Gaussian."""
    x, hard = model.samples.x, model.samples.data.hard
    d, edges = x.shape[1], [(u, v) for v, parents in enumerate(graph) for u in parents]

    def loss(point):
        weights = np.zeros((d + 1, d))
        weights[*np.transpose(edges)] = point[2 * d :]
        residuals = x - x @ weights[:d] - point[:d]
        covariance = np.outer(weights[d], weights[d]) + np.diag(np.exp(point[d : 2 * d]))
        return -sum(
            multivariate_normal(cov=covariance[~mask][:, ~mask])
            .logpdf(residuals[(hard == mask).all(axis=1)][:, ~mask])
            .sum()
            for mask in np.unique(hard, axis=0)
        )

    return -minimize(loss, np.full(2 * d + len(edges), 0.1), options={"gtol": 1e-2}).fun


@pytest.mark.parametrize("children", [[0, 1], [0, 1, 2, 3]])
def test_the_score_is_the_largest_likelihood_less_the_written_prices(linear, random, children):
    system = linear({"EA": 1.0, "EB": 0.8, "EC": -0.6, "ED": 0.5, "BC": 0.5}, 5)
    model = mfcd.fit(screen(system, random, "ABCD", 200, 20))._model
    plain = [[], [], [1], []]
    graph = [parents + [4] * (v in children) for v, parents in enumerate(plain)]
    native = Conditions(model).native()
    gain = native.score(model.prior.native, graph, False) - native.score(
        model.prior.native, plain, False
    )

    size, n = len(children), 260 * (1 - 1 / 280)  # the intercepts use up one row of 280
    share = 0.5 if size == 2 else 0.5 / size / np.log(4.5 / 2.5)
    prior = np.log(0.05 / 0.95 * 0.25 * share / comb(4, size))
    price = np.log(n) / 2 * (1 if size == 2 else size)
    exact = largest_log_likelihood(model, graph) - largest_log_likelihood(model, plain)
    # The fit stops within 0.05 nats a round, and the price has a further term of about 1 / n.
    assert gain == pytest.approx(exact * (1 - 1 / 280) + prior - price, abs=0.5)


def test_hidden_values_are_drawn_from_their_conditional_gaussian(random):
    x = random.standard_normal((4000, 1)) + random.standard_normal((4000, 3))
    model = mfcd.fit(pd.DataFrame(x, columns=list("ABC")))._model
    loadings, noise = np.array([0.8, 0.6, 0.4]), np.array([0.3, 0.5, 0.7])
    lines = Lines(np.array([[3, 0], [3, 1], [3, 2]]), loadings, noise)
    drawn = Conditions(model).drawn(lines, random.standard_normal((4000, 1)))[:, 0]
    slopes = np.linalg.solve(np.outer(loadings, loadings) + np.diag(noise), loadings)
    z = (drawn - model.samples.x @ slopes) / np.sqrt(1 - slopes @ loadings)
    assert z.var() == pytest.approx(1, abs=4 * np.sqrt(2 / 4000))
    assert np.abs(z @ model.samples.x / np.sqrt(4000)).max() < 4


def test_experiments_tell_edges_from_hidden_causes(table):
    posterior = mfcd.fit(table)
    assert set(posterior.graph().edges) == {("B", "C"), ("C", "D")}
    shared = posterior.confounding()
    assert shared.equals(shared.T) and not np.diag(shared).any()
    assert min(shared.loc["A", "B"], shared.loc["B", "C"]) > 0.95 and shared["D"].max() < 0.3


def test_predictions_and_effects_are_not_confounded(table):
    posterior = mfcd.fit(table)
    high, low = (posterior.predict({"B": value}) for value in (2, -2))
    slope = (high["mean"] - low["mean"]) / 4
    # A regression on observations has 0.83. The 80 experiments alone give 0.5 within 0.07.
    assert slope["C"] == pytest.approx(0.5, abs=0.2) and abs(slope["A"]) < 0.02
    assert high.loc["C", "std"] == pytest.approx(np.sqrt(2), rel=0.15)
    effect = posterior.effects("B", "C").iloc[0]
    width = (effect["upper"] - effect["lower"]) / (effect["value"] - effect["baseline"])
    assert 0.5 < width / (2 * 1.645 * 0.07) < 1.5
    particles = posterior.particles(8)
    assert mfcd.log_likelihood(particles, table[list("ABCD")][:5].to_numpy()).isfinite().all()


def test_a_study_with_hidden_causes_reopens_and_plans_what_tells_them_apart(
    linear, random, tmp_path
):
    """Once C and D are known to share a cause, A and B may too. Only setting one of them tells."""
    system = linear({"AB": 1.0, "EC": 1.5, "ED": 1.5}, 5)
    table = screen(system, random, "ABCD").query("intervention != 'A'")
    study = mfcd.Study(table, path=tmp_path / "study.db")
    shared = study.posterior.confounding()
    assert shared.loc["C", "D"] > 0.95
    again = mfcd.load(tmp_path / "study.db")
    assert again.posterior.confounding().equals(shared)
    assert again.posterior.predict({"C": 1.0}).equals(study.posterior.predict({"C": 1.0}))
    assert 0.02 < shared.loc["A", "B"] < 0.6
    plan = again.ask()
    assert plan["intervention"].tolist() == ["A"] and plan["information"].iloc[0] > 0.02


def test_broad_factors_are_counted_and_leave_the_graph_clear():
    system = ordinary_system("hidden-factors", 10, seed=1)
    posterior = mfcd.fit(with_screen(system))
    assert expected_shd(posterior.edge_probabilities().to_numpy(), system.adjacency) < 3
    assert round(posterior.diagnostics.figures["hidden_causes"]) == 2


@pytest.mark.parametrize("seed", range(3))
def test_clean_data_show_neither_hidden_causes_nor_reading_noise(seed):
    posterior = mfcd.fit(with_screen(ordinary_system("linear", 8, seed=seed)))
    assert posterior.confounding().to_numpy().max() == 0
    assert posterior.fidelities()["noise_std"].tolist() == [0]


@pytest.mark.parametrize("noise_std", [0, 0.7])
def test_coupling_completes_the_density_of_noisy_readings(linear, random, noise_std):
    table = linear({"AB": 1.0, "AC": 1.0}, 3).rows(200, random)[list("ABC")]
    table += noise_std * random.standard_normal(table.shape)
    fidelities = [mfcd.Fidelity("real", noise_std=noise_std)]
    model = mfcd.fit(table, fidelities, method_options={"mechanism": "linear"})._model
    x, reading_var = model.samples.x - model.samples.x.mean(0), model.cascade.reading_std[0] ** 2
    # A → B and A → C, and a hidden cause of B and C.
    edges, slopes = np.array([[0, 1], [0, 2], [3, 1], [3, 2]]), np.array([0.6, -0.5, 0.3, 0.4])
    noise_var = np.array([0.8, 0.4, 0.5])
    weights = np.zeros((4, 4))
    weights[*edges.T] = slopes
    total = np.linalg.inv(np.eye(4) - weights)[:, :3]
    joint = total.T @ np.diag([*noise_var, 1]) @ total + np.diag(reading_var)
    widened = noise_var + reading_var + reading_var[0] * weights[0, :3] ** 2
    apart = np.diag(widened) + np.outer(weights[3, :3], weights[3, :3])
    expected = multivariate_normal(cov=joint).logpdf(x).sum()
    expected -= multivariate_normal(cov=apart).logpdf(x - x @ weights[:3, :3]).sum()
    assert (abs(expected) > 1) == (noise_std > 0)
    gain = Conditions(model).coupling(Lines(edges, slopes, noise_var))
    assert gain == pytest.approx(expected, abs=1e-6)


@pytest.mark.filterwarnings("ignore:the chains disagree")
@pytest.mark.parametrize("seed", [9, 17, 22, 30, 35])
def test_declared_reading_noise_is_no_hidden_cause(seed):
    """With these seeds a hidden cause wins the search, which omits the noise's covariances."""
    system, (rough, _, exact) = random_model(10, seed=7), paper_fidelities()
    seen = ask_oracle(system, 1000, {}, exact, 7, 0)
    parts = [seen.assign(intervention="", fidelity=exact.name)]
    for number, name in enumerate([*system.variables] * 2):
        value = seen[name].std() * (3 if number < 10 else -3)
        rows = ask_oracle(system, 1, {name: value}, rough, seed, 1, number)
        parts.append(rows.assign(intervention=name, fidelity=rough.name))
    posterior = mfcd.fit(pd.concat(parts), [rough, exact], seed=seed)
    assert posterior.diagnostics.figures["hidden_causes"] == 0


def test_a_hidden_cause_shows_through_blank_cells(linear, random):
    table = screen(linear(CONFOUNDED, 6), random, "ABCD", replicates=200)
    table[list("ABCD")] = table[list("ABCD")].mask(
        (random.random((len(table), 4)) < 0.2) & (table["intervention"] == "").to_numpy()[:, None]
    )
    assert mfcd.fit(table).confounding().loc["A", "B"] > 0.9


def test_a_weak_factor_does_not_erase_an_experiment(random):
    names = [f"g{number}" for number in range(24)]
    x = 0.4 * random.standard_normal((2100, 1)) + random.standard_normal((2100, 24))
    x[2000:, 0] = 3
    x[:, 1] += 0.6 * x[:, 0]
    table = pd.DataFrame(x, columns=names).assign(intervention=[""] * 2000 + ["g0"] * 100)
    posterior = mfcd.fit(table)
    assert list(posterior.graph().edges) == [("g0", "g1")]
    assert posterior.edge_probabilities().loc["g0", "g1"] > 0.95
    assert posterior.confounding().loc["g5", "g6"] > 0.95


def test_depth_is_a_hidden_cause_of_counts(random):
    depth = 0.6 * random.standard_normal((600, 1))
    table = pd.DataFrame(random.poisson(np.exp(0.5 + depth), (600, 6)), columns=list("ABCDEF"))
    posterior = mfcd.fit(table)
    assert posterior.edge_probabilities().to_numpy().max() < 0.5
    assert posterior.confounding().loc["A", "F"] > 0.95


def test_undeclared_reading_noise_is_learned_and_adds_no_edges():
    system = ordinary_system("reading-noise", 8, seed=2)
    table = with_screen(system)
    posterior = mfcd.fit(table)
    assert expected_shd(posterior.edge_probabilities().to_numpy(), system.adjacency) < 2
    # The grid's neighbours of the true 0.35 are 0.3 and 0.4.
    assert posterior.fidelities()["noise_std"].iloc[0] == pytest.approx(0.35, abs=0.08)
    spread = posterior.predict()["std"] / table.query("intervention == ''")[system.variables].std()
    assert spread.mean() == pytest.approx(1, abs=0.03)  # 0.94 without the noise
    exact = mfcd.fit(table, [mfcd.Fidelity("real", noise_std=0)])
    assert exact.fidelities()["noise_std"].tolist() == [0]


def test_a_hidden_cause_that_loses_narrowly_is_worth_an_experiment(linear, tmp_path):
    """Until B is set, A → B ← hidden → C looks just like A → B → C with A → C."""
    system, doubts, asked = linear({"AB": 0.7, "DB": 1.2, "DC": 1.2}, 4), [], []
    for seed in range(4):
        random = np.random.default_rng(seed)
        parts = [system.rows(300, random), system.rows(40, random, A=4.0)]
        table = pd.concat([*parts, system.rows(40, random, C=4.0)]).drop(columns="D")
        study = mfcd.Study(table, samples=25, path=tmp_path / f"{seed}.mfcd")
        doubts.append(study.posterior.confounding().at["B", "C"])
        if doubts[-1]:
            asked += list(study.ask(n=1)["intervention"])
        reopened = mfcd.load(study.path).posterior
        assert reopened.predict({"B": 2}).equals(study.posterior.predict({"B": 2}))
    assert 0 < np.median(doubts) < 0.5
    assert set(asked) == {"B"}
