"""Small studies that between them reach every part of the native sampler. `sanitize` runs these."""

import numpy as np
import pandas as pd
import pytest

import mfcd

pytestmark = pytest.mark.filterwarnings("ignore::mfcd.core.errors.MfcdWarning")

FIDELITIES = [mfcd.Fidelity("cheap", 1), mfcd.Fidelity("real", 5)]


def exercise(table, mechanism="auto", **options):
    """The probability that A and B are joined, after every kind of use of a study."""
    study = mfcd.Study(table, **options, method_options={"mechanism": mechanism, "effort": 0.05})
    plan, posterior = study.ask(n=2, backend="cpu"), study.posterior
    for row in plan.itertuples():
        if posterior.kinds[row.intervention] != "continuous":
            assert row.value == round(row.value) >= 0
    assert np.isfinite(posterior.predict({"A": 1})["upper"].dropna()).all()
    assert posterior.particles(8) is not None
    p = posterior.edge_probabilities()
    return p.loc["A", "B"] + p.loc["B", "A"]


@pytest.mark.parametrize("mechanism", ["linear", "nonlinear"])
def test_every_kind_with_blanks_batches_and_experiments(chain_of, random, mechanism):
    kinds = ["continuous", "binary", "count", "ordinal", "categorical", "continuous"]
    table = chain_of(kinds, 131, slope=2).astype(float)
    table = table.assign(F=table["F"].clip(lower=-1)).mask(random.random(table.shape) < 0.03)
    table["day"] = np.arange(131) % 2
    table["intervention"] = np.where(table["B"].notna() & (table.index > 120), "B", "")
    named = dict(zip("ABCDEF", kinds, strict=True))
    assert exercise(table, mechanism, kinds=named, batch="day") > 0.9


def test_curves_shapes_and_a_wild_reading(random):
    a, b, c = random.standard_t(3, (3, 150))
    table = pd.DataFrame({"A": a, "B": 2 * np.abs(a) + 0.3 * b, "C": np.exp(c / 2)})
    table.loc[5, "C"] = 1e4
    assert exercise(table.assign(day=np.arange(150) % 2), batch="day") > 0.9


@pytest.mark.parametrize("mechanism", ["linear", "nonlinear"])
def test_a_noisy_flawed_fidelity_and_a_knock_down(linear, random, mechanism):
    system, simulator = linear({"AB": 1.5, "BC": 1}, 3), linear({"AB": 1.5, "AC": -2}, 3)
    real = pd.concat([system.rows(60, random), system.rows(9, random, C=1.0)])
    cheap = simulator.rows(25, random, reading_std=0.5, A=random.uniform(-3, 3, 25))
    table = pd.concat([real.assign(fidelity="real"), cheap.assign(fidelity="cheap")])
    table.iloc[:3, 1] = np.nan
    assert exercise(table, mechanism, fidelities=FIDELITIES, soft=["C"]) > 0.9


def test_dropout(random):
    a, noise = random.standard_normal((2, 150))
    table = pd.DataFrame({"A": a, "B": random.poisson(np.exp(2 + a)), "C": 9 + a + noise})
    table[["B", "C"]] *= random.random((150, 2)) < 0.7
    assert exercise(table.mask(random.random((150, 3)) < 0.03)) > 0.9


def test_four_rows_and_a_constant(linear, random):
    assert 0 < exercise(linear({"AB": 1.0}, 5).rows(4, random).assign(E=1.0)) < 1


def test_hidden_causes(linear, random):
    system = linear({"AB": 1.5, "GA": 1, "GC": 1, "GD": 1, "GE": 1, "HE": 2, "HF": 2}, 8)
    parts = [system.rows(300, random), *(system.rows(30, random, **{v: 3.0}) for v in "ACEF")]
    table = pd.concat(parts).drop(columns=["G", "H"]).assign(day=np.arange(420) % 2)
    assert exercise(table, batch="day") > 0.9
