import re
import runpy
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "gradient_design.py"


@pytest.mark.filterwarnings("ignore::mfcd.MfcdWarning")
def test_ascent_improves_on_its_random_starts():
    start, ascent, planner = runpy.run_path(str(EXAMPLE))["compare"](nodes=8, steps=12, seed=0)
    assert 0 < start["nats"] < min(ascent["nats"], planner["nats"])


@pytest.mark.filterwarnings("ignore::mfcd.MfcdWarning")
def test_the_manuals_examples_run():
    pytest.importorskip("jax")
    page, names = (EXAMPLE.parents[1] / "docs" / "gradients.md").read_text("utf-8"), {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    assert names["mask"].grad.all() and names["values"].grad.any()
