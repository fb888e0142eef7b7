"""The score tests that spare a fit its curves and shapes, and the passes over large tables."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtri
from scipy.stats import binom, rankdata

import mfcd
from mfcd.core import blocks
from mfcd.fitting import prior_knowledge
from mfcd.model import wild_rows
from mfcd.options import FitOptions
from mfcd.posterior.assumptions.feedback import normal_scores
from mfcd.posterior.collapsed import plain
from mfcd.posterior.collapsed.explore import Explorer
from mfcd.posterior.collapsed.start import Start
from mfcd.simulate import ordinary_system
from mfcd.tables import read_table

DEPARTURES = {
    "square": lambda x, noise: 0.2 * x[0] ** 2 + noise,
    "wave": lambda x, noise: 0.5 * np.sin(2.5 * x[0]) + noise,
    "product": lambda x, noise: 0.25 * x[0] * x[1] + noise,
    "square of another": lambda x, noise: 0.25 * x[2] ** 2 + noise,
    "skewed noise": lambda x, noise: np.sinh(np.arcsinh(noise) + 0.5),
    "heavy tails": lambda x, noise: np.sinh(1.5 * np.arcsinh(noise)),
    "uneven noise": lambda x, noise: noise * np.exp(0.2 * x[0]),
    "wild reading": lambda x, noise: noise + 9 * (np.arange(len(noise)) == 7),
}


def dataset(table):
    layout, samples = read_table(table, FitOptions.check({}))
    return layout.dataset(samples), prior_knowledge(layout)


def looks_plain(table, adjacency):
    start = Start(*dataset(table), Explorer(0, 2, 0.01), "linear", [])
    start.sketch(None)
    graph = [np.flatnonzero(column).tolist() for column in adjacency.T]
    return plain.looks_plain(start.model, graph) and not start.model.cells.wild.any()


@pytest.mark.parametrize("screen", [False, True])
def test_straight_gaussian_systems_rarely_raise_an_alarm(screen):
    alarms, seeds = 0, 20
    for seed in range(seeds):
        system = ordinary_system("linear", 8, seed)
        parts = [system.sample(700, seed=seed), *[system.screen(seed=seed)] * screen]
        alarms += not looks_plain(pd.concat(parts, ignore_index=True), system.adjacency)
    assert alarms <= binom.isf(1e-3, seeds, 8 * plain.FALSE_ALARM)


@pytest.mark.parametrize("name", DEPARTURES)
def test_one_mild_departure_is_seen(name):
    x, adjacency = np.random.default_rng(1).standard_normal((6, 1000)), np.zeros((6, 6), bool)
    adjacency[:2, 5], noise = True, x[5].copy()
    x[5] = x[0] - x[1] + noise
    assert looks_plain(x.T, adjacency)
    x[5] = x[0] - x[1] + DEPARTURES[name](x, noise)
    assert not looks_plain(x.T, adjacency)


def test_blocks_change_no_result(monkeypatch):
    table = ordinary_system("linear", 6).sample(900)
    table.iloc[5, 2], table.iloc[8] = 50 * table.iloc[:, 2].abs().max(), 1000 * table.iloc[8]
    fits = []
    for cells in (blocks.BLOCK_CELLS, 1000):
        monkeypatch.setattr(blocks, "BLOCK_CELLS", cells)
        with pytest.warns(mfcd.MfcdWarning, match="2 of 900 rows hold outliers.*: 6, 9"):
            fits.append(mfcd.fit(table, method_options={"effort": 0.2}).edge_probabilities())
    assert np.abs(fits[0] - fits[1]).to_numpy().max() < 0.15


@pytest.mark.parametrize("gain", [1e3, 1e-3])
def test_wild_rows_are_found_outside_the_controls_that_say_what_is_usual(monkeypatch, gain):
    monkeypatch.setattr(wild_rows, "MOST_PEERS", 200)
    random, rows = np.random.default_rng(0), [3, 1500, 1999]
    values = np.exp(0.3 * random.standard_normal((2000, 8)))
    values[rows] *= gain ** np.array([[1], [1.5], [2]])
    assert np.flatnonzero(wild_rows.wild_rows(dataset(values)[0])).tolist() == rows


def test_quantiles_and_normal_scores_agree_with_the_libraries():
    random = np.random.default_rng(0)
    values = random.standard_normal((41, 5)).round(1)
    values[random.random(values.shape) < 0.2] = np.nan
    for method in ("linear", "nearest"):
        expected = np.nanquantile(values, [0.02, 0.3, 0.98], axis=0, method=method)
        assert np.allclose(
            blocks.quantiles(values, [0.02, 0.3, 0.98], method != "linear"), expected
        )
    ranks = rankdata(values, axis=0, nan_policy="omit")
    expected = ndtri((ranks - 0.5) / (~np.isnan(values)).sum(axis=0))
    assert np.allclose(normal_scores(values), expected, equal_nan=True)
