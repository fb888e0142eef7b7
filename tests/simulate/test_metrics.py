import itertools

import numpy as np
import pandas as pd
import pytest

from mfcd import InputError
from mfcd.simulate import (
    auprc,
    calibration,
    calibration_error,
    expected_shd,
    mae,
    random_model,
    rmse,
)

CHAIN = np.array([[0, 1, 0], [0, 0, 1], [0, 0, 0]])


def test_expected_shd_is_the_mean_distance_of_the_graphs():
    truth, *graphs = (random_model(6, seed=seed).adjacency for seed in range(30))
    pairs = list(itertools.combinations(range(6), 2))
    differing_pairs = [
        sum((g[i, j], g[j, i]) != (truth[i, j], truth[j, i]) for i, j in pairs) for g in graphs
    ]
    differing_cells = [(g != truth).sum() for g in graphs]
    p = np.mean(graphs, axis=0)
    assert expected_shd(p, truth) == pytest.approx(np.mean(differing_pairs))
    assert expected_shd(p, truth, reversal=2) == pytest.approx(np.mean(differing_cells))


def test_an_undirected_edge_and_half_a_feedback_loop_each_count_one():
    assert expected_shd(CHAIN + CHAIN.T, CHAIN) == 2
    assert expected_shd(CHAIN, CHAIN + CHAIN.T) == 2


def test_auprc_by_hand():
    # Ranked: true, false, then a tie of a true and a false edge.
    p = np.array([[0, 0.9, 0.6], [0.1, 0, 0.3], [0.3, 0, 0]])
    assert auprc(p, CHAIN) == pytest.approx((1 / 1 + 2 / 4) / 2)
    assert auprc(CHAIN, CHAIN) == 1
    assert auprc(np.zeros((3, 3)), CHAIN) == pytest.approx(2 / 6)
    assert np.isnan(auprc(p, np.zeros((3, 3))))


def test_calibration_by_hand():
    p = np.array([[0, 1, 0.6], [0, 0, 0.8], [0.2, 0.1, 0]])
    table = calibration(p, CHAIN, bins=2)
    np.testing.assert_allclose(table, [[3, 0.1, 0], [3, 0.8, 2 / 3]])
    assert calibration_error(p, CHAIN, bins=2) == pytest.approx((0.1 + 0.8 - 2 / 3) / 2)


def test_prediction_errors_leave_out_what_was_not_observed():
    predicted, observed = [1, 2, 100], [4, -2, np.nan]
    assert rmse(predicted, observed) == pytest.approx(np.sqrt(12.5))
    assert mae(predicted, observed) == 3.5


def test_tables_are_matched_by_name():
    truth = pd.DataFrame(CHAIN, list("ABC"), list("ABC"))
    assert expected_shd(truth.loc[list("CAB"), list("CAB")], truth) == 0
    assert expected_shd(truth.loc[list("CAB"), list("BCA")], truth) == 0
    with pytest.raises(InputError, match="'C'"):
        expected_shd(truth.rename(index={"C": "D"}, columns={"C": "D"}), truth)


@pytest.mark.parametrize(
    ("p", "truth", "message"),
    [
        (np.zeros((2, 2)), CHAIN, "shape"),
        (CHAIN * 2, CHAIN, "between 0 and 1"),
        (CHAIN * np.nan, CHAIN, "between 0 and 1"),
        (CHAIN, CHAIN * 0.5, "only 0 and 1"),
    ],
)
def test_bad_graphs_are_refused(p, truth, message):
    with pytest.raises(InputError, match=message):
        auprc(p, truth)
