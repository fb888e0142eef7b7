"""Straight families' scores come from shared sums. They must equal those from the rows."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import mfcd
from mfcd.model import twin

QUICK = {"mechanism": "linear", "effort": 0.05, "chains": 2}


def screen(random, d, batches):
    """Every variable but the first two is independent. A few rows set each of the first three."""
    x = random.standard_normal((240, d))
    x[:, 1] += x[:, 0]
    labels = [""] * 210 + ["X0"] * 10 + ["X1"] * 10 + ["X2;X1"] * 10
    table = pd.DataFrame(x).add_prefix("X").assign(intervention=labels)
    return table.assign(plate=np.arange(240) % batches)


def model_of(table):
    """Its searches give each edge the odds 1 / d."""
    model = mfcd.fit(table, batch="plate", method_options=QUICK)._model
    return replace(model, prior=replace(model.prior, expected=0))


@pytest.mark.parametrize("d", [6, 140], ids=["own matrices", "low-rank terms"])
def test_a_set_variable_is_scored_without_its_own_rows(random, d):
    model = model_of(screen(random, d, 1))
    for child, parents in [(0, [1, 5]), (1, [0, 2, 3]), (2, []), (4, [0, 1])]:
        graph = [parents * (v == child) for v in range(d)]
        free = ~model.samples.data.hard[:, child]
        expected = twin.gaussian(model.samples.x[free][:, parents], model.samples.x[free, child])
        native = model.scorer.evidences(child, parents)["continuous"]
        assert native == pytest.approx(expected, abs=1e-6)
        prior = -np.log(d) * len(parents)
        assert model.family_scores(graph, [child])[0] - prior == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("d", [6, 140], ids=["own matrices", "low-rank terms"])
def test_batches_offsets_follow_the_rows_that_are_taken_out(random, d):
    model = model_of(screen(random, d, 3))
    for child, parents in [(0, [1, 5]), (1, [0, 2, 3]), (2, [])]:
        free = ~model.samples.data.hard[:, child]
        alone = model.on_rows(free)
        assert model.scorer.evidences(child, parents) == pytest.approx(
            alone.scorer.evidences(child, parents), abs=1e-6
        )


@pytest.mark.parametrize("d", [6, 140], ids=["own matrices", "low-rank terms"])
def test_a_climb_by_foretold_changes_ends_where_no_change_gains(random, d):
    model = model_of(screen(random, d, 1))
    parents = [3, 4]

    def score(some):
        return model.scorer.scores([(1, sorted(some))], 1)[0]

    while True:
        best = max((set(parents) ^ {u} for u in range(d) if u != 1), key=score)
        if score(best) <= score(parents):
            break
        parents = best
    graph = [[3, 4] * (v == 1) for v in range(d)]
    assert 0 in parents
    assert model.scorer.climbed_scores(graph, 1)[1] == pytest.approx(score(parents), abs=1e-9)
