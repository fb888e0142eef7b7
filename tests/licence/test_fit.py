"""method="licence" as a user meets it."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch

import mfcd
from mfcd.kernels import Designs, information
from mfcd.posterior import Knowledge, infer, restore
from mfcd.posterior.licence.noise import Noise
from mfcd.simulate import auprc, expected_shd, paper_fidelities, random_model

QUICK = {"steps": 60, "restarts": 4}
TWO = [mfcd.Fidelity("cheap", 1, noise_std=0.1), mfcd.Fidelity("real", 10)]


def fit(table, options=None, **keywords):
    return mfcd.fit(table, method="licence", method_options=QUICK | (options or {}), **keywords)


@pytest.fixture
def base():
    a, b, d, noise = np.random.default_rng(0).standard_normal((4, 500))
    return pd.DataFrame({"A": a, "B": b, "C": a + b + 0.5 * noise, "D": d})


def pair(cause, effect, n, seed, value=None):
    x, noise = np.random.default_rng(seed).standard_normal((2, n))
    x = x if value is None else np.full(n, value)
    table = pd.DataFrame({cause: x, effect: x + 0.5 * noise})[["A", "B"]]
    return table if value is None else table.assign(intervention=cause)


def assert_collider(posterior):
    assert set(posterior.graph().edges) == {("A", "C"), ("B", "C")}


def test_random_linear_models_beat_the_published_figures_and_the_empty_graph():
    scores = []
    for seed in range(3):
        model = random_model(10, seed=seed)
        posterior = mfcd.fit(model.sample(1000, seed=seed), method="licence", seed=seed)
        p, truth = posterior.edge_probabilities().to_numpy(), model.adjacency
        scores.append([expected_shd(p, truth), auprc(p, truth), truth.sum()])
        assert all(nx.is_directed_acyclic_graph(nx.DiGraph(g)) for g in posterior.sample_graphs(50))
        assert 0 <= posterior.diagnostics.figures["repair_rate"] < 0.2
    shd, area, edges = np.mean(scores, axis=0)
    assert shd < min(16.75, 0.9 * edges) and area > 0.38


@pytest.mark.parametrize("mechanism", ["linear", "mlp"])
def test_predictions_and_particles_are_in_the_users_units(base, mechanism):
    # The edges are given, so that no doubt about their direction widens the prediction.
    table, edges = base.assign(C=100 * base.C + 7), [("A", "C"), ("B", "C")]
    posterior = fit(table, {"mechanism": mechanism, "steps": 200}, required=edges)
    assert_collider(posterior)
    outcome = posterior.predict({"A": 1.0, "B": 1.0}).loc["C"]
    assert outcome["mean"] == pytest.approx(207, abs=4 * 50 * np.sqrt(3 / 500) * 1.5)
    assert outcome["std"] == pytest.approx(50, rel=0.2)
    assert len(posterior.particles(7)) == 7


def test_an_mlp_finds_an_edge_with_no_linear_part():
    a, noise = np.random.default_rng(0).standard_normal((2, 500))
    a = np.r_[a, -a]
    table = pd.DataFrame({"A": a, "B": abs(a) + 0.2 * np.tile(noise, 2)})
    assert not fit(table).graph().edges
    posterior = fit(table, {"mechanism": "mlp", "steps": 400})
    assert posterior.edge_probabilities().loc["A", "B"] > 0.95


def test_gradients_alone_find_a_dependence():
    posterior = fit(pair("A", "B", 200, 0), {"start": "random", "steps": 400, "rank": 1})
    assert posterior.edge_probabilities().to_numpy().sum() > 0.95


def test_units_and_logarithms_do_not_matter(base):
    plain = fit(base).edge_probabilities()
    other = base.assign(A=1000 * base.A, B=np.exp(base.B), C=base.C + 273.15)
    pd.testing.assert_frame_equal(fit(other, log=["B"]).edge_probabilities(), plain)


@pytest.mark.parametrize("cause, effect", ["AB", "BA"])
@pytest.mark.parametrize("fidelity", ["real", "cheap"])
def test_a_warm_fit_learns_the_direction_from_experiments(cause, effect, fidelity):
    study = mfcd.Study(pair(cause, effect, 200, 0), TWO, method="licence", method_options=QUICK)
    study.tell(pair(cause, effect, 50, 1, value=3.0).assign(fidelity=fidelity))
    assert study.posterior.state()["cold_rows"] == 200
    assert study.posterior.edge_probabilities().loc[cause, effect] > 0.95


def test_without_the_cascade_a_cheap_fidelity_tells_nothing_about_the_real_system(base):
    design = Designs(np.array([[0]]), np.array([[3.0]]), np.array([0]))
    ties = {}
    for cascade in (True, False):
        posterior = fit(base, {"cascade": cascade}, fidelities=TWO)
        gain = posterior._psi[:, 2, 0] + posterior._model.prior.gain[0]
        ties[cascade] = gain.abs().mean()
        particles = posterior.planning_particles(64, "model", 0, all_levels=True)
        assert np.isfinite(information(particles, design, samples=4, seed=0)).all()
    assert ties[True] > 0.5 and ties[False] == 0


def test_without_the_cascade_cheap_experiments_orient_nothing():
    def chance(cause, effect):
        cheap = pair(cause, effect, 50, 1, value=3.0).assign(fidelity="cheap")
        table = pd.concat([pair("A", "B", 200, 0), cheap])
        return fit(table, {"cascade": False}, fidelities=TWO).edge_probabilities().loc["A", "B"]

    assert chance("A", "B") == pytest.approx(chance("B", "A"), abs=0.2)


def test_the_penalty_lowers_the_dependence_between_cheap_experiments(base):
    def dependence(weight):
        options = {"independence": weight, "link_std": 0.5, "steps": 200, "restarts": 2}
        posterior, noise = fit(base, options, fidelities=TWO), Noise(0)
        draws = torch.stack([posterior._model.dependence(posterior._psi, noise) for _ in range(60)])
        return draws.mean(), draws.mean(1).std() / 60**0.5

    (free, error), (held, _) = dependence(0), dependence(1e4)
    assert held < free - 4 * error


def test_groups_share_the_real_system_and_equal_graphs_merge(base):
    posterior = fit(base, {"steps": 200}, fidelities=paper_fidelities())
    particles = posterior.planning_particles(32, "model", 0, all_levels=True)
    densities = mfcd.log_likelihood(particles, base.to_numpy()[:1]).reshape(8, 4)
    assert (densities == densities[:, :1]).all() and len(densities.unique()) == 8
    merged = posterior.planning_particles(256, "graph", 0, all_levels=True)
    graphs = merged._adjacency()[::4].reshape(-1, 16)
    assert len(np.unique(graphs, axis=0)) == len(graphs) < 16
    assert merged.weights.max() > 0.8 / 4


def test_knowledge_is_obeyed(base):
    posterior = fit(base, required=[("D", "A")], forbidden=[("A", "C")], tiers=[["C"], ["B"]])
    p = posterior.edge_probabilities()
    assert p.loc["D", "A"] == 1 and p.loc["A", "C"] == 0 and p.loc["B", "C"] == 0
    assert posterior.particles(20)._adjacency()[:, 3, 0].all()


def test_edge_priors_tip_an_open_direction():
    for edge in [("A", "B"), ("B", "A")]:
        posterior = fit(pair("A", "B", 200, 0), edge_priors={edge: 0.999})
        assert posterior.edge_probabilities().loc[edge] > 0.9


def test_batches_have_offsets(base):
    day = np.arange(len(base)) % 3
    assert_collider(fit(base.add(4.0 * day, axis=0).assign(day=day), batch="day"))


def test_a_soft_target_does_not_mislead(base):
    shifted = base[:100].assign(D=base.D + 5, intervention="D (soft)")
    assert_collider(fit(pd.concat([base[100:], shifted])))


@pytest.mark.filterwarnings("ignore::mfcd.MfcdWarning")
@pytest.mark.parametrize("mechanism", ["linear", "mlp"])
def test_blank_cells_and_a_fidelity_that_skips_a_variable(base, mechanism):
    cheap = mfcd.Fidelity("cheap", 1, measures=["A", "B", "C"])
    table = base.assign(fidelity=np.where(base.index < 100, "cheap", "real"))
    table.loc[:99, "D"] = table.loc[200:220, "A"] = np.nan
    assert_collider(fit(table, {"mechanism": mechanism}, fidelities=[cheap, TWO[1]]))


def test_a_constant_column_is_named_and_left_alone(base):
    with pytest.warns(mfcd.MfcdWarning, match="'E'"):
        posterior = fit(base.assign(E=1.0))
    p = posterior.edge_probabilities()
    assert p["E"].sum() == p.loc["E"].sum() == 0
    assert_collider(posterior)


def test_a_duplicate_column_is_refused(base):
    with pytest.raises(mfcd.InputError, match="'A'.*'E'|'E'.*'A'"):
        fit(base.assign(E=2 * base.A))


def test_state_restores_exactly_and_seeds_repeat(base):
    first = fit(base, {"mechanism": "mlp", "steps": 30}, fidelities=TWO, seed=3)
    data, knowledge = first.data, Knowledge.build(first.variables)
    again = infer(data, knowledge, "licence", 3, mechanism="mlp", steps=30, restarts=4)
    for other in (again, restore(data, knowledge, "licence", first.state())):
        assert other.diagnostics == first.diagnostics
        pd.testing.assert_frame_equal(other.edge_probabilities(), first.edge_probabilities())
        pd.testing.assert_frame_equal(other.predict({"A": 1}), first.predict({"A": 1}))


@pytest.mark.parametrize(
    "option, message",
    [
        ({"betta": 1}, "'beta'"),
        ({"beta": -1}, "beta"),
        ({"beta": float("nan")}, "beta"),
        ({"link_std": 0}, "link_std"),
        ({"steps": 1.5}, "steps"),
        ({"cascade": "no"}, "cascade"),
        ({"mechanism": "gp"}, "mechanism"),
        ({"mechanism": "mlp", "width": 1}, "width"),
        ({"device": "cuda:99"}, "cuda:99"),
    ],
)
def test_bad_options_are_named(base, option, message):
    with pytest.raises(mfcd.InputError, match=message):
        fit(base, option)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("mechanism", ["linear", "mlp"])
def test_on_a_gpu(base, mechanism):
    table = base.assign(fidelity=np.where(base.index < 50, "cheap", "real"))
    assert_collider(fit(table, {"device": "cuda", "mechanism": mechanism}, fidelities=TWO))
