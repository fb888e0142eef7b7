"""Kills, full disks and rival processes, for a study and an optimiser."""

import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

OPERATIONS = ["init", "ask", "tell", "amend", "migration"]


@pytest.fixture
def stress(asked, bench, tmp_path):
    if sys.platform == "win32":
        pytest.skip("needs fork")
    client, plan = asked
    pd.concat([bench.fill(plan), bench.rows(1000)]).to_csv(tmp_path / "results.csv", index=False)

    def run(treatment):
        script, files = (
            Path(__file__).with_name("stress.py"),
            [client.path, tmp_path / "results.csv"],
        )
        command = [sys.executable, script, treatment, bench.kind, *files]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run


def test_50_kills_of_each_operation_leave_all_or_nothing(stress):
    seen = stress("kills")
    assert list(seen) == OPERATIONS
    for outcomes in seen.values():
        assert outcomes.pop("in mid-write") > 0
        assert set(outcomes) == {"before", "after"}
        assert sum(outcomes.values()) == 50


def test_a_file_that_cannot_grow_is_unchanged(stress):
    seen = stress("full_disk")
    assert list(seen) == OPERATIONS
    for *refused, last in seen.values():
        assert len(refused) > 1
        assert all(each == [3, True, 0] for each in refused)
        assert last == [0, False, 0]


def test_two_processes_share_one_budget(stress, asked):
    assert stress("together") == [0, 0]
    client = asked[0]
    experiments = client.experiments
    assert (client.spent, client.reserved) == (20, 0)
    assert (experiments.query("state == 'done'")["rows"] == 1).all()
    assert experiments.query("state == 'extra'")["rows"].tolist() == [1000]
