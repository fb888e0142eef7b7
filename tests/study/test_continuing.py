"""A study's fits continue each other, and what it suggests does not depend on how it was kept."""

import sqlite3
from contextlib import closing
from dataclasses import replace

import pandas as pd
import pytest

import mfcd
from mfcd.journal import journal_of

pytestmark = pytest.mark.filterwarnings("ignore::mfcd.MfcdWarning")

REAL = {"fidelities": None, "method_options": {"effort": 0.5}}


def continued(study):
    return "continued" in study.posterior.diagnostics.figures


def test_memory_a_file_and_looking_give_the_same_plans(pairs, tmp_path):
    table, path = pairs.sample(200), tmp_path / "study"
    unseen, seen = mfcd.Study(table, **REAL), mfcd.Study(table, **REAL)
    mfcd.Study(table, path=path, **REAL)
    for _ in range(3):
        plan = unseen.ask(n=2)
        for other in (seen, mfcd.load(path)):
            pd.testing.assert_frame_equal(other.ask(n=2), plan, check_exact=True)
        results = pairs.fill(plan)
        for rows in (results[1:], results[:1]):
            for study in (unseen, seen, mfcd.load(path)):
                study.tell(rows)
            assert continued(seen)
    assert continued(mfcd.load(path))


@pytest.mark.parametrize("harm", ["deleted", "damaged", "of an earlier release"])
def test_without_a_usable_cache_it_fits_anew(pairs, tmp_path, harm):
    study = pairs.study(path=tmp_path / "study", strategy="random", **REAL)
    study.tell(pairs.sample(5, A=3.0))
    if harm == "of an earlier release":
        store = journal_of(study).store
        cached = store.cached("planned")
        old = {k: v for k, v in cached.arrays.items() if not k.startswith(("checkpoint", "row_"))}
        store.cache("planned", replace(cached, arrays=old))
    else:
        change = "DELETE FROM cache" if harm == "deleted" else "UPDATE cache SET arrays = x'00'"
        with closing(sqlite3.connect(study.path)) as connection, connection:
            connection.execute(change)
    reopened = mfcd.load(study.path)
    assert not continued(reopened)
    assert reopened.posterior.edge_probabilities().loc["A", "B"] > 0.95
    reopened.ask()
    reopened.tell(pairs.sample(1, C=1.0))
    assert continued(reopened)


def test_a_withdrawn_result_and_an_amendment_start_anew(pairs):
    study = pairs.study(strategy="random", **REAL)
    (id,) = study.tell(pairs.sample(5, A=3.0))["id"]
    study.ask()
    assert continued(study)
    study.tell(pairs.sample(1, A=3.0).assign(id=id, status="failed"), correct=True)
    assert not continued(study)
    assert 0.3 < study.posterior.edge_probabilities().loc["A", "B"] < 0.7
    study.amend(forbidden=[("A", "B")])
    study.tell(pairs.sample(1, C=1.0))
    assert continued(study) and study.posterior.edge_probabilities().loc["A", "B"] == 0
