"""Blank cells are integrated out, whether their rows are updated together or one by one."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal, norm

import mfcd
from mfcd.fitting import prior_knowledge
from mfcd.model.cells import first_cells
from mfcd.model.imputation import impute
from mfcd.model.model import Model
from mfcd.model.prior import graph_prior
from mfcd.model.samples import Samples
from mfcd.model.scales import PLAIN
from mfcd.model.variables import Columns
from mfcd.options import FitOptions
from mfcd.posterior.collapsed.fidelities import first_guess
from mfcd.tables import read_table

ROWS = 600


def gain_of_chain(table):
    """The score of 0 → 1 → 2 over that of no edges."""
    layout, rows = read_table(table, FitOptions.check({}))
    columns, d = Columns(layout.dataset(rows)), table.shape[1]
    samples = Samples(first_cells(columns, columns.values, (PLAIN,) * d), np.ones(ROWS, bool))
    prior = graph_prior(prior_knowledge(layout), np.zeros((d, d), bool))
    model = Model(samples, prior, first_guess(samples))
    return model.score([[], [0], [1]] + [[]] * (d - 3)) - model.score([[]] * d)


def likelihood_ratio(x):
    """The same for the cells that were read, under the true parameters."""
    covariance, total = np.minimum.outer([1, 2, 3], [1, 2, 3]), 0.0
    for row in x[~np.isnan(x).all(axis=1)]:
        read = ~np.isnan(row)
        total += multivariate_normal.logpdf(row[read], cov=covariance[read][:, read])
        total -= norm.logpdf(row[read], scale=np.sqrt(covariance.diagonal()[read])).sum()
    return total


@pytest.mark.parametrize("others", [3, 57])  # many scattered blanks give each row its own block
def test_blanks_cost_the_evidence_that_their_cells_held(random, others):
    whole = random.standard_normal((ROWS, 3 + others))
    whole[:, :3] = whole[:, :3].cumsum(axis=1)
    holed = np.where(random.random(whole.shape) < 0.2, np.nan, whole)
    expected = likelihood_ratio(whole[:, :3]) - likelihood_ratio(holed[:, :3])
    assert expected > 100
    # Two fitted slopes gain half a χ² on 2 degrees of freedom in each table, which spreads by 1.
    assert gain_of_chain(whole) - gain_of_chain(holed) == pytest.approx(expected, abs=4)


def test_filled_blanks_have_the_covariance_that_em_gives(random):
    x = random.standard_normal((500, 6)).cumsum(axis=1)
    blank = random.random(x.shape) < 0.3
    mean, covariance = np.zeros(6), np.eye(6)
    for _ in range(100):
        precision, both = np.linalg.inv(covariance), blank[:, :, None] & blank[:, None]
        doubt = np.linalg.inv(precision * both + np.eye(6) * ~blank[:, None]) * both
        gaps = np.where(blank, 0, x - mean)
        gaps -= np.einsum("nij,nj->ni", doubt, gaps @ precision)
        mean, covariance = mean + gaps.mean(axis=0), np.cov(gaps.T, bias=True) + doubt.mean(axis=0)
    filled = np.where(blank, 0, x)
    impute(filled, blank, random)
    assert (filled == x)[~blank].all()
    whitening = np.linalg.inv(np.linalg.cholesky(covariance))
    error = whitening @ np.cov(filled.T, bias=True) @ whitening.T - np.eye(6)
    # A whole table's entries have a standard error of 1 / √500, and one draw adds about as much.
    assert np.sqrt(np.mean(error**2)) < 0.5 / np.sqrt(500)


def test_a_family_that_no_row_has_whole_is_found(random):
    x = random.standard_normal((400, 7))
    x[:, 6] += x[:, :6].sum(axis=1)
    x[np.arange(400), np.arange(400) % 7] = np.nan
    found = mfcd.fit(x, method_options={"mechanism": "linear"}).edge_probabilities().to_numpy()
    assert found[:6, 6].min() > 0.95 and found.sum() < 7
