"""What the cascade learns about each instrument."""

import numpy as np
import pandas as pd
import pytest

import mfcd
from mfcd.simulate import expected_shd

pytestmark = pytest.mark.filterwarnings("error::mfcd.core.errors.MfcdWarning")

CHAIN = {"AB": 1.0, "BC": -1.2, "CD": 0.9, "DE": 1.3}


def experiments(system, count, random, **options):
    return pd.concat(
        system.rows(count, random, **options, **{name: random.uniform(-4, 4, count)})
        for name in system.names
    )


def fit(real, cheap, noise_std=None, **options):
    table = pd.concat([real.assign(fidelity="real"), cheap.assign(fidelity="cheap")])
    fidelities = [mfcd.Fidelity("cheap", 1, noise_std, **options), mfcd.Fidelity("real", 10)]
    return mfcd.fit(table, fidelities)


def error(posterior, system):
    return expected_shd(posterior.edge_probabilities().to_numpy(), system.truth)


@pytest.mark.parametrize("declared", [1.5, None])
def test_noisy_readings_orient_edges_and_add_none(linear, random, declared):
    system = linear(CHAIN, 5)
    cheap = experiments(system, 60, random, reading_std=1.5)
    posterior = fit(system.rows(300, random), cheap, declared)
    assert error(posterior, system) < 0.7  # about 2 from the observations alone
    # 1,200 readings estimate a standard deviation to 2%; here structural noise blurs it threefold.
    assert posterior.fidelities().loc["cheap", "noise_std"] == pytest.approx(1.5, rel=4 * 0.06)


def test_an_offset_is_learned_and_does_no_harm(linear, random):
    system = linear(CHAIN, 5)
    cheap = experiments(system, 30, random)
    for name in system.names:
        cheap[name] += np.where(cheap["intervention"] == name, 0, 2.0)
    posterior = fit(system.rows(300, random), cheap, 0)
    assert posterior.fidelities().loc["cheap", "offset"] >= 0.4
    assert error(posterior, system) < 1.5


def test_a_slightly_wrong_simulator_is_trusted_and_its_departure_reported(linear, random):
    system = linear(CHAIN, 5, noise=0.3)
    simulator = linear({edge: 1.15 * weight for edge, weight in CHAIN.items()}, 5, noise=0.3)
    posterior = fit(system.rows(300, random), experiments(simulator, 30, random))
    worth = posterior.fidelities().loc["cheap"]
    assert worth["trusted"] and 0.03 < worth["departure"] < 0.3
    assert error(posterior, system) < 0.7


def test_an_edge_that_only_the_simulator_has_is_not_claimed(linear, random):
    system, simulator = linear(CHAIN, 5), linear(CHAIN | {"AE": 3.0}, 5)
    posterior = fit(system.rows(500, random), experiments(simulator, 30, random))
    assert posterior.edge_probabilities().loc["A", "E"] < 0.5
    assert posterior.edge_probabilities().loc["A", "B"] > 0.95
    assert posterior.fidelities().loc["cheap", "departed_edges"] > 0


def test_a_reversed_simulator_is_dropped(linear, colliders, random):
    simulator = linear({}, 6)
    simulator.weights = colliders.weights.T
    with pytest.warns(mfcd.core.errors.MfcdWarning, match="'cheap' follows another graph"):
        posterior = fit(colliders.rows(300, random), experiments(simulator, 30, random))
    assert not posterior.fidelities().loc["cheap", "trusted"]
    assert error(posterior, colliders) < 1


def test_an_assay_that_skips_the_mediator_still_orients_the_chain(linear, random):
    system = linear({"AB": 1.0, "BC": 1.0}, 3)
    cheap = system.rows(40, random, A=3.0).assign(B=np.nan)
    posterior = fit(system.rows(300, random), cheap, 0, measures=["A", "C"])
    p = posterior.edge_probabilities()
    assert p.loc["A", "B"] > 0.85 and p.loc["B", "C"] > 0.85


def test_reading_noise_adds_no_edge_around_a_curved_mechanism(random):
    def rows(count, noise):
        a = random.standard_normal(count)
        b = 2 * np.tanh(a) + 0.2 * random.standard_normal(count)
        c = np.abs(b) + 0.2 * random.standard_normal(count)
        return pd.DataFrame({"A": a, "B": b, "C": c}) + noise * random.standard_normal((count, 3))

    posterior = fit(rows(200, 0), rows(400, 0.3), 0.3)
    assert sorted(posterior.graph().edges) == [("A", "B"), ("B", "C")]


@pytest.mark.parametrize("seed", range(3))
def test_a_few_very_noisy_experiments_never_wreck_a_precise_fit(seed):
    model = mfcd.simulate.random_model(8, seed=seed)
    random, rough = np.random.default_rng(seed), mfcd.Fidelity("cheap", 1, 0.04)
    real = model.sample(500, seed=seed)
    cheap = pd.concat(
        model.sample(1, {name: 3 * real[name].std()}, fidelity=rough, seed=number).assign(
            intervention=name
        )
        for number, name in enumerate(random.choice(model.variables, 4), 10)
    )
    before = expected_shd(mfcd.fit(real).edge_probabilities().to_numpy(), model.adjacency)
    after = expected_shd(fit(real, cheap, 0.04).edge_probabilities().to_numpy(), model.adjacency)
    assert after < before + 1.5


def test_far_knockouts_stay_trusted_when_they_wake_edges_that_observations_lack(random):
    def rows(count, **settings):
        shared, columns, cause = random.standard_normal((2, count)), {}, 1.0
        for number, name in enumerate("ABCDEF"):
            own = cause**4 / (0.01 + cause**4) + 0.02 * random.standard_normal(count)
            own += 0.02 * shared[number % 2]
            columns[name] = cause = np.full(count, settings[name]) if name in settings else own
        return pd.DataFrame(columns).assign(intervention=";".join(settings))

    knockouts = pd.concat(rows(2, **{name: 0.0}) for name in "ABCDE")
    assert fit(rows(1000), knockouts).trusted.all()


@pytest.mark.parametrize("observed, near", [(300, 10), (30_000, 0)])
def test_far_experiments_do_not_excuse_a_reversed_simulator(
    linear, colliders, random, observed, near
):
    simulator = linear({}, 6)
    simulator.weights = colliders.weights.T
    far = pd.concat(simulator.rows(4, random, **{name: 40.0}) for name in simulator.names)
    with pytest.warns(mfcd.core.errors.MfcdWarning, match="'cheap' follows another graph"):
        posterior = fit(
            colliders.rows(observed, random), pd.concat([far, experiments(simulator, near, random)])
        )
    assert error(posterior, colliders) < 1
