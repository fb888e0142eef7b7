"""What a study and an optimiser both guarantee."""

import copy
import multiprocessing
import pickle
import signal
import sqlite3
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from mfcd import InputError, MfcdWarning
from mfcd.journal import Request, duplicates, journal_of, store

pytestmark = pytest.mark.filterwarnings("ignore::mfcd.MfcdWarning")


def as_float32(table):
    return table.astype(dict.fromkeys(table.select_dtypes(float), np.float32))


def test_the_ledger_counts_pending_spent_and_failed_work(asked, bench):
    client, plan = asked
    assert (client.spent, client.reserved, client.budget) == (0, 3, 20)
    changed = client.tell(bench.fill(plan).assign(status=["", "failed", "cancelled"]))
    assert changed["state"].tolist() == ["done", "failed", "cancelled"]
    reopened = bench.load(client.path)
    assert (reopened.spent, reopened.reserved, len(reopened.pending)) == (2, 0, 0)


@pytest.mark.parametrize("with_ids", [True, False])
@pytest.mark.parametrize("saved", [as_float32, lambda table: table.round(7)])
def test_results_told_again_after_rounding_count_once(asked, bench, with_ids, saved):
    client, plan = asked
    results = bench.fill(plan) if with_ids else bench.fill(plan).drop(columns="id")
    client.tell(results)
    before = client.experiments
    with pytest.warns(MfcdWarning, match="skipped 3 rows"):
        assert bench.load(client.path).tell(saved(results)).empty
    pd.testing.assert_frame_equal(client.experiments, before)
    assert client.spent == 3


def test_a_wild_reading_does_not_make_later_ones_look_like_repeats(asked, bench):
    client, _ = asked
    row = bench.rows(1, X=1.0)
    for reading in (1e9, 0.5, 0.6):
        assert client.tell(row.assign(Y=reading))["rows"].tolist() == [1]
    assert client.tell(as_float32(row.assign(Y=1e9 + 30))).empty
    assert len(client.ask()) == 1


def test_rows_told_first_without_their_id_move_to_their_experiment(asked, bench):
    client, plan = asked
    results = bench.fill(plan)
    client.tell(results.drop(columns="id"))
    client.tell(results)
    assert client.spent == 3
    assert client.experiments.query("id >= @plan.id.min()")["rows"].sum() == 3


def test_an_edited_cost_is_charged(asked, bench):
    client, plan = asked
    client.tell(bench.fill(plan).assign(cost=[1, 1, 4.5]))
    assert client.spent == 6.5


def test_an_experiment_sets_several_variables(asked, bench):
    client, plan = asked
    client.cancel(plan["id"])
    journal = journal_of(client)
    notes = journal.sync().find(plan["id"][0]).request.notes
    journal.reserve([Request(journal.sync().next_id, [0, 1], [0.5, -1.5], 0, 2.0, notes)])
    form = bench.load(client.path).pending
    assert form[["intervention", "X", "Z"]].to_numpy().tolist() == [["X;Z", 0.5, -1.5]]
    assert "value" not in form or form["value"].isna().all()
    with pytest.raises(InputError, match="nothing to tell"):
        client.tell(form)
    (done,) = client.tell(form[["id"]].assign(Y=-1.0)).itertuples()
    assert (done.state, done.setting, done.cost) == ("done", "X = 0.5; Z = -1.5", 2.0)


def test_a_tell_hashes_only_new_rows(asked, bench, monkeypatch):
    client, _ = asked
    for _ in range(2):
        client.tell(bench.rows(600))
    hashed, fingerprints = [], duplicates.fingerprints
    client.tell(bench.rows(1))
    monkeypatch.setattr(
        duplicates, "fingerprints", lambda s: hashed.append(len(s)) or fingerprints(s)
    )
    client.tell(bench.rows(2))
    assert hashed == [1]


def test_no_form_means_no_reservation(asked, tmp_path):
    client, _ = asked
    with pytest.raises(InputError, match="cannot write"):
        client.ask(output=tmp_path / "no" / "plan.csv")
    assert client.reserved == 3
    plan = client.ask(output=tmp_path / "plan.csv")
    assert pd.read_csv(tmp_path / "plan.csv")["id"].tolist() == plan["id"].tolist()


def test_a_form_with_untold_results_is_never_replaced(asked, bench, tmp_path):
    client, plan = asked
    bench.fill(plan).to_csv(form := tmp_path / "plan.csv", index=False)
    with pytest.raises(InputError, match="not told"):
        client.ask(output=form)
    client.tell(form)
    assert len(client.ask(output=form)) == 1


def through_a_worker(client):
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(copy.copy, client).result()


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(
    "copied",
    [copy.copy, copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each)), through_a_worker],
)
def test_a_copy_of_one_in_memory_is_equal_and_then_its_own(bench, copied):
    client = bench.start()
    client.tell(bench.fill(client.ask(n=3)[:2]))
    other = copied(client)
    pd.testing.assert_frame_equal(other.experiments, client.experiments)
    pd.testing.assert_frame_equal(other.ask(n=2), client.ask(n=2))
    other.cancel(other.pending["id"])
    assert (len(other.pending), len(client.pending)) == (0, 3)


def test_a_copy_of_a_stored_one_shares_its_file(asked):
    client, plan = asked
    pickle.loads(pickle.dumps(client)).cancel(plan["id"])
    assert client.reserved == 0


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs an interval timer")
@pytest.mark.parametrize("lock", ["IMMEDIATE", "EXCLUSIVE", "DEFERRED"])
def test_ctrl_c_ends_the_wait_for_another_process(asked, lock, monkeypatch):
    """A reader holds up only the commit."""
    client, plan = asked
    monkeypatch.setattr(store, "_LOCK_WAIT_SECONDS", 20)
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with closing(sqlite3.connect(client.path, isolation_level=None)) as other:
            other.execute(f"BEGIN {lock}")
            other.execute("SELECT * FROM log").fetchall()
            signal.setitimer(signal.ITIMER_REAL, 0.2)
            with pytest.raises(KeyboardInterrupt):
                client.cancel(plan["id"])
                time.sleep(1)
    finally:
        signal.signal(signal.SIGALRM, before)
    assert client.reserved == 3


@pytest.mark.parametrize("path", [3, b"name", "a\0b", ["file"]])
def test_a_path_that_is_no_name_is_refused(bench, path):
    with pytest.raises(InputError, match="path must be"):
        bench.start(path)
    for wrong in (path, None):
        with pytest.raises(InputError, match="path must be"):
            bench.load(wrong)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda c, table: c.tell(None), "table"),
        (lambda c, table: c.tell(table.assign(cost=1e308)), "cost"),
        (lambda c, table: c.cancel([[1]]), "no experiment"),
        (lambda c, table: c.cancel(None), "no experiment"),
        (lambda c, table: c.ask(n=0), "n must"),
        (lambda c, table: c.ask(budget="3"), "budget must"),
        (lambda c, table: c.ask(output=3), "path must"),
        (lambda c, table: c.amend(budgt=3), "'budget'"),
        (lambda c, table: c.amend(budget=-1), "budget"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(asked, bench, use, message):
    client, plan = asked
    before = client.path.read_bytes()
    with pytest.raises(InputError, match=message):
        use(client, bench.fill(plan))
    assert client.path.read_bytes() == before


def test_a_new_file_is_not_rolled_back_by_the_journal_of_a_deleted_one(asked, bench, tmp_path):
    client, _ = asked
    with closing(sqlite3.connect(client.path, isolation_level=None)) as dying:
        dying.execute("PRAGMA cache_size = 1")
        dying.execute("BEGIN IMMEDIATE")
        dying.execute("UPDATE log SET arrays = zeroblob(100000)")
        orphan = (tmp_path / "file-journal").read_bytes()
    (tmp_path / "new-journal").write_bytes(orphan)
    bench.start(tmp_path / "new")
    assert bench.load(tmp_path / "new").experiments.empty


def test_an_amendment_keeps_data_spending_and_pending_experiments(asked, bench):
    client, plan = asked
    results = bench.fill(plan)
    client.tell(results[:1])
    experiments, ranges = client.experiments, {"X": (0, 1), "Z": (0, 1)}
    more = {"bounds" if bench.kind == "study" else "domains": ranges, "costs": {"X": 5, "Z": 5}}
    changes = bench.load(client.path).amend(budget=50, **more)
    assert changes.set_index("option").loc["budget", ["before", "after"]].tolist() == [20, 50]

    # This handle was open all along.
    assert (client.budget, client.spent, client.reserved) == (50, 1, 2)
    pd.testing.assert_frame_equal(client.experiments, experiments)
    pd.testing.assert_frame_equal(client.amendments, changes)
    client.tell(results)  # at the prices of their day, and with the first among them again
    assert client.spent == 3
    later = client.ask(budget=1000)
    assert 45 == later["cost"].sum() == 5 * len(later.query("cost > 0"))
    values = later["value"] if "value" in later else later[["X", "Z"]].stack().dropna()
    assert values.between(0, 1).all()


def test_an_amendment_that_changes_nothing_writes_nothing(asked):
    client, _ = asked
    before = client.path.read_bytes()
    assert client.amend(**client.options).empty
    assert client.path.read_bytes() == before


def test_a_budget_can_be_lifted_or_fall_below_what_is_reserved(asked):
    client, _ = asked
    with pytest.warns(MfcdWarning, match="over the new budget"):
        client.amend(budget=2)
    assert client.ask()["cost"].sum() == 0
    client.amend(budget=None)
    assert client.budget is None
    assert client.ask()["cost"].sum() == 1


@pytest.mark.parametrize("digits", ["%.5f", "%.6g"])
def test_rows_saved_as_displayed_count_once(asked, bench, tmp_path, digits):
    client, plan = asked
    results = pd.concat([bench.fill(plan), bench.rows(4)])
    client.tell(results)
    results.to_csv(tmp_path / "shown.csv", float_format=digits, index=False)
    assert client.tell(tmp_path / "shown.csv").empty


def test_new_rows_with_few_digits_are_not_taken_for_old_ones(asked, bench):
    client, _ = asked
    assert client.tell(bench.rows(500).round(1))["rows"].sum() == 500


def test_one_outstanding_result_is_accepted(asked, bench):
    client, plan = asked
    with pytest.warns(MfcdWarning) as caught:
        client.tell(pd.concat([bench.fill(plan).assign(Y=[0.5, 0.2, 99]), bench.rows(9)]))
    assert any("missing=[99]" in str(each.message) for each in caught)
    assert client.spent == 3
    client.amend(missing=[-999])
    assert client.tell(bench.rows(1).assign(X=-999))["rows"].tolist() == [1]
