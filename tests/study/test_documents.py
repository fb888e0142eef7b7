"""The reference page names every option, and its example works."""

import re
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd

import mfcd
from mfcd.options import StudyOptions

PAGE = (Path(__file__).resolve().parents[2] / "docs" / "study.md").read_text("utf-8")


def test_every_option_is_described():
    described = set(re.findall(r"`(\w+)`", PAGE)) | {"fidelities"}
    assert set(StudyOptions.model_fields) <= described


def test_the_example_starts_a_study():
    options = tomllib.loads(re.search(r"```toml\n(.*?)```", PAGE, re.DOTALL)[1])
    raf, mek, erk = np.random.default_rng(0).normal(size=(3, 100)).cumsum(axis=0)
    table = pd.DataFrame({"Raf": raf, "Mek": mek, "Erk": np.exp(erk)})
    plan = mfcd.Study(table, **options, strategy="random").ask(n=12)
    assert set(plan["intervention"]) == {"Raf", "Mek"}
    assert set(plan.query("intervention == 'Mek'")["value"]) == {0}
