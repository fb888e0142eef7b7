"""Blank cells are integrated out, whether their rows are updated together or one by one."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal, norm

from mfcd.fitting import prior_knowledge
from mfcd.model.cells import first_cells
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
