import re
from pathlib import Path

import pytest


def test_the_examples_run_as_written(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "optimize.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, names)
    assert names["result"].intervention == {"Z": pytest.approx(1, abs=0.3)}
    assert names["optimizer"].result.spent == 2
    assert (tmp_path / "best.png").exists()
