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
