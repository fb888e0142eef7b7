"""A program written against any release keeps working. Each JSON file here lists one release."""

import json
import runpy
from pathlib import Path

import pytest

HERE = Path(__file__).parent
POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")


@pytest.fixture(scope="module")
def today():
    return runpy.run_path(HERE / "surface.py")["surface"]()


@pytest.fixture(params=sorted(HERE.glob("*.json")), ids=lambda path: path.stem)
def released(request):
    return json.loads(request.param.read_text())


def broken_calls(old, new):
    """How a call that fitted the old parameters may not fit the new ones."""
    now = {name: (kind, default) for name, kind, default in new}
    order = [name for name, kind, _ in new if kind in POSITIONAL]
    for at, (name, kind, default) in enumerate(old):
        if kind.startswith("VAR"):
            if kind not in [each[1] for each in new]:
                yield f"takes no further {kind}"
        elif name not in now:
            yield f"{name} is gone"
        elif kind in POSITIONAL and order[at : at + 1] != [name]:
            yield f"{name} has moved"
        elif default != "required" and now[name][1] != default:
            yield f"{name} has another default"
    for name, kind, default in new:
        if default == "required" and not kind.startswith("VAR") and name not in [p[0] for p in old]:
            yield f"{name} is newly required"


@pytest.mark.parametrize(
    ("new", "fault"),
    [
        ([["a", POSITIONAL[1], "required"]], "b is gone"),
        ([["a", POSITIONAL[1], "required"], ["b", "KEYWORD_ONLY", "1"]], "b has moved"),
        ([["a", POSITIONAL[1], "required"], ["b", POSITIONAL[1], "2"]], "b has another default"),
    ],
)
def test_the_check_sees_a_break(new, fault):
    old = [["a", POSITIONAL[1], "required"], ["b", POSITIONAL[1], "1"]]
    assert list(broken_calls(old, new)) == [fault]


def test_every_name_and_argument_is_still_there(released, today):
    assert released["names"].keys() - today["names"].keys() == set()
    faults = [
        f"{name}: {fault}"
        for name, old in released["names"].items()
        if old is not None
        for fault in broken_calls(old, today["names"][name])
    ]
    assert faults == []


def test_every_command_and_flag_is_still_there(released, today):
    for command, old in released["commands"].items():
        new = today["commands"][command]
        assert old.keys() <= new.keys(), command
        assert all(old.get(flag) for flag, required in new.items() if required), command
        before, after = ([name for name in each if name[0] != "-"] for each in (old, new))
        assert after[: len(before)] == before, command


def test_every_option_and_strategy_is_still_there(released, today):
    for name, options in released["options"].items():
        assert set(options) <= set(today["options"][name])
    assert set(released["strategies"]) <= set(today["strategies"])
