"""Nothing is lost, and nothing changes by being stored."""

import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import mfcd
from mfcd import InputError
from mfcd.journal import store
from mfcd.study import fits


def execute(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(statement)


def test_the_same_object_goes_on_after_a_full_disk(asked, pairs, monkeypatch):
    study, plan = asked
    results = pd.concat([pairs.fill(plan), pairs.sample(1000)])
    connect = store._connect

    def cramped(address):
        connection = connect(address)
        connection.execute("PRAGMA max_page_count = 1")  # no more pages than it has
        return connection

    with monkeypatch.context() as patch:
        patch.setattr(store, "_connect", cramped)
        with pytest.raises(OSError, match="disk is full; nothing changed"):
            study.tell(results)
        assert (len(study.data), study.spent) == (200, 0)
    study.tell(results)
    assert (len(study.data), study.spent) == (1203, 18)


def test_reopening_and_looking_change_no_suggestion(pairs, tmp_path):
    table, path = pairs.sample(60), tmp_path / "study.db"
    kept = mfcd.Study(table, pairs.fidelities, seed=3)
    mfcd.Study(table, pairs.fidelities, seed=3, path=path)
    for _ in range(3):
        preview = mfcd.load(path).preview(n=2)
        plan = kept.ask(n=2)
        pd.testing.assert_frame_equal(mfcd.load(path).ask(n=2), plan, check_exact=True)
        pd.testing.assert_frame_equal(preview, plan, check_exact=True)
        for results in (pairs.fill(plan[:1]), pairs.sample(2)):
            kept.tell(results)
            mfcd.load(path).tell(results)
            assert len(mfcd.load(path).history)  # fits, which `kept` does not


def test_an_unchanged_study_is_not_refitted(pairs, tmp_path, monkeypatch):
    study = pairs.study(path=tmp_path / "study.db")
    study.tell(pairs.sample(5))
    expected = study.posterior.edge_probabilities()
    monkeypatch.delattr(fits, "posterior_of")
    plan = mfcd.load(study.path).ask()
    mfcd.load(study.path).cancel(plan["id"], failed=True)
    assert len(mfcd.load(study.path).ask()) == 1
    pd.testing.assert_frame_equal(mfcd.load(study.path).posterior.edge_probabilities(), expected)


@pytest.mark.parametrize("change", ["release = '99'", "arrays = x'00'"])
def test_a_foreign_or_damaged_cache_is_replaced(asked, monkeypatch, change):
    study, _ = asked
    execute(study.path, f"UPDATE cache SET {change}")
    with monkeypatch.context() as patch:
        patch.delattr(fits, "restore")
        refitted = mfcd.load(study.path).posterior.edge_probabilities()
    pd.testing.assert_frame_equal(refitted, study.posterior.edge_probabilities())


@pytest.mark.parametrize("new_rows", [0, 5])
def test_a_cached_state_of_another_version_costs_one_fit(asked, pairs, monkeypatch, new_rows):
    study, _ = asked
    cached = study._journal.store.cached("planned")
    other = {name: np.zeros((2, 2, 2)) for name in cached.arrays} | {"version": np.array(-1)}
    study._journal.store.cache("planned", replace(cached, arrays=other))
    study.tell(pairs.sample(new_rows))
    reopened = mfcd.load(study.path, strategy="random")
    cold = mfcd.fit(study.data, pairs.fidelities).edge_probabilities()
    pd.testing.assert_frame_equal(reopened.posterior.edge_probabilities(), cold)
    assert len(reopened.ask()) == 1
    monkeypatch.delattr(fits, "posterior_of")
    assert len(mfcd.load(study.path, strategy="random").ask()) == 1


def test_a_fault_in_restoring_a_readable_state_is_not_hidden(asked, monkeypatch):
    monkeypatch.setattr(fits, "restore", lambda *_: {}["fault"])
    with pytest.raises(KeyError, match="fault"):
        _ = mfcd.load(asked[0].path).posterior


def flip_a_measurement(path):
    value = mfcd.load(path).data.at[100, "A"].tobytes()
    path.write_bytes(path.read_bytes().replace(value, bytes([value[0] ^ 1]) + value[1:]))


DAMAGE = {
    "cut short": (lambda path: path.write_bytes(path.read_bytes()[:-5000]), "damaged"),
    "one bit": (flip_a_measurement, "damaged.*checksum"),
    "a record lost": (lambda p: execute(p, "DELETE FROM log WHERE position = 1"), "damaged"),
    "no log": (lambda path: execute(path, "DROP TABLE log"), "damaged"),
    "empty": (lambda path: path.write_bytes(b""), "not an mfcd study"),
    "a table": (lambda path: path.write_text("A,B\n" + "1,2\n" * 100), "not an mfcd file"),
    "another program's": (lambda p: execute(p, "PRAGMA application_id = 0"), "not an mfcd study"),
}


@pytest.mark.parametrize("name", DAMAGE)
def test_a_damaged_or_foreign_file_is_refused_and_untouched(asked, name):
    path = asked[0].path
    damage, message = DAMAGE[name]
    damage(path)
    before = path.read_bytes()
    with pytest.raises(InputError, match=message):
        mfcd.load(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_no_file_is_overwritten_or_made_by_accident(asked, pairs, tmp_path):
    path = asked[0].path
    before = path.read_bytes()
    with pytest.raises(InputError, match="already exists"):
        pairs.study(path=path)
    with pytest.raises(InputError, match="no study file"):
        mfcd.load(tmp_path / "typo.db")
    with pytest.raises(InputError, match="cannot create"):
        pairs.study(path=tmp_path / "no" / "folder.db")
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])


def test_a_path_is_not_an_address(asked, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study = mfcd.load(shutil.copy(asked[0].path, "50% of ü?mode=ro#.db"))
    monkeypatch.chdir(tmp_path.parent)
    study.cancel(np.int64(1))
    assert (study.reserved, asked[0].reserved) == (10, 18)


def test_a_strategy_object_must_be_passed_again(asked):
    with pytest.raises(InputError, match="strategy of your own"):
        mfcd.load(asked[0].path).ask()
    assert len(mfcd.load(asked[0].path, strategy="random").ask()) == 1
