"""A study file of any format opens whole in every later release."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

import mfcd
from mfcd.journal.store import FORMAT

SAMPLES = Path(__file__).with_name("formats")


@pytest.fixture(params=range(1, FORMAT + 1))
def sample(request, tmp_path):
    """A copy of the format's sample file, and what was stored in it."""
    path = SAMPLES / f"format-{request.param}.mfcd"
    return Path(shutil.copy(path, tmp_path)), json.loads(path.with_suffix(".json").read_text())


def test_everything_stored_is_read_back(sample):
    path, expected = sample
    study = mfcd.load(path)
    for name in ("data", "experiments"):
        columns = expected[name][0].split(",")  # a later release may add some
        assert getattr(study, name)[columns].to_csv(index=False).splitlines() == expected[name]
    assert (
        study._journal.terms.options.model_dump(mode="json", include=set(expected["options"]))
        == (expected["options"])
    )
    # The last point of the history is the fit in hand, which a later release makes anew.
    assert study.history[:-1].to_csv(index=False).splitlines() == expected["history"][:-1]
    assert (study.spent, study.reserved) == (19.5, 8)


@pytest.mark.filterwarnings("ignore::mfcd.MfcdWarning")
def test_the_study_takes_an_amendment_and_goes_on(sample):
    study = mfcd.load(sample[0])
    p = study.posterior.edge_probabilities()
    assert (p.at["µ", "flow rate"], p.at["flow rate", "A"], p.at["µ", "B"]) == (1, 0, 0)
    before, ids = study.data, study.experiments["id"]
    instruments = [{"name": "glance", "cost": 0.1, "noise_std": 9}, *study.options["fidelities"]]
    assert study.amend(budget=500, fidelities=instruments)["option"].tolist() == [
        "fidelities",
        "budget",
    ]
    study = mfcd.load(sample[0])
    pd.testing.assert_frame_equal(study.data, before)
    assert (study.budget, study.spent, study.reserved) == (500, 19.5, 8)
    plan = study.ask()
    assert plan["id"].tolist() == [len(ids) + 1]
    assert plan["target"].item() in ("A", "B", "tissue")
    results = study.data[:1].assign(id=5, target="A", A=2.0)
    assert study.tell(results)["state"].tolist() == ["done"]


def test_looking_at_a_study_leaves_its_format(sample):
    def version():
        with closing(sqlite3.connect(sample[0])) as connection:
            return connection.execute("PRAGMA user_version").fetchone()[0]

    before, study = version(), mfcd.load(sample[0])
    assert len(study.history)
    assert version() == before
    study.cancel(5)
    assert version() == FORMAT


def test_a_file_of_format_999_is_refused_and_untouched(sample):
    path = sample[0]
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 999")
    before = path.read_bytes()
    with pytest.raises(mfcd.InputError, match="format 999.*newer release"):
        mfcd.load(path)
    assert path.read_bytes() == before
