"""An optimiser's file of any format opens whole, takes an amendment, and goes on."""

import io
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from mfcd import MfcdWarning, cbo
from mfcd.journal.store import FORMAT

HERE = Path(__file__).parent


@pytest.fixture(params=range(1, FORMAT + 1))
def sample(request, tmp_path):
    path = HERE / f"format-{request.param}.cbo"
    return Path(shutil.copy(path, tmp_path)), json.loads(path.with_suffix(".json").read_text())


def test_everything_stored_is_read_back_and_the_file_is_unchanged(sample):
    path, expected = sample
    before, optimizer = path.read_bytes(), cbo.load(path)
    assert optimizer.result.history.to_csv(index=False).splitlines() == expected["history"]
    assert optimizer.pending.to_csv(index=False).splitlines() == expected["pending"]
    assert optimizer.spent == pytest.approx(expected["spent"])
    assert path.read_bytes() == before


def test_its_results_are_not_counted_again(sample):
    path, expected = sample
    with pytest.warns(MfcdWarning, match="told before"):
        assert cbo.load(path).tell(pd.read_csv(io.StringIO("\n".join(expected["told"])))).empty


@pytest.mark.parametrize("name", ["format-1", "format-1-graph", "format-1-posterior", "format-2"])
def test_it_takes_an_amendment_and_goes_on(name, tmp_path):
    path = shutil.copy(HERE / f"{name}.cbo", tmp_path)
    optimizer = cbo.load(path)
    before, pending = optimizer.result.history, optimizer.pending["id"].tolist()
    optimizer.amend(budget=100, domains={"Z": (0, 0.5)})
    assert cbo.load(path).pending["id"].tolist() == pending
    history = cbo.load(path).run(lambda setting: setting.get("Z", 1.0), optimizer.spent + 9).history
    pd.testing.assert_frame_equal(history[: len(before)], before)
    later = history["intervention"][len(before) + len(pending) :]
    assert len(later) and all(0 <= setting.get("Z", 0) <= 0.5 for setting in later)
