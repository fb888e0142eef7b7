import json

import pytest

from mfcd.cli import main

COMMAND = "simulate --nodes 3 --budget 2 --json".split()


@pytest.mark.parametrize("arguments", [["--profile", *COMMAND], [*COMMAND, "--profile"]])
def test_profile_prints_every_stage_to_standard_error(arguments, capsys):
    with pytest.raises(SystemExit, match="0"):
        main(arguments)
    out, err = capsys.readouterr()
    rows = {line.split()[0]: line for line in err.splitlines() if line.strip()}
    assert {"fit", "sample", "gp-ucb", "kernel", "total"} <= set(rows)
    assert rows["kernel"].endswith("multiply-adds/s")
    assert out.startswith("{") and "gp-ucb" not in out


def test_trace_writes_stages_and_steps_and_prints_nothing(tmp_path, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([*COMMAND, "--trace", str(tmp_path / "run.json")])
    events = json.loads((tmp_path / "run.json").read_text())["traceEvents"]
    assert {"fit", "search", "chains", "plan", "peak memory"} <= {each["name"] for each in events}
    assert "cache hits" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flag", "message"),
    [("--trace=data.csv", "end in .json"), ("--trace", "end in"), ("--trace=no/a.json", "folder")],
)
def test_a_bad_name_for_the_trace_is_refused_before_the_work(flag, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        main([*COMMAND, flag])
    out, err = capsys.readouterr()
    assert message in err and not out
