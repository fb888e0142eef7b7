import runpy
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "gradient_design.py"


@pytest.mark.filterwarnings("ignore::mfcd.MfcdWarning")
def test_ascent_improves_on_its_random_starts():
    start, ascent, planner = runpy.run_path(str(EXAMPLE))["compare"](nodes=8, steps=12, seed=0)
    assert 0 < start["nats"] < min(ascent["nats"], planner["nats"])
