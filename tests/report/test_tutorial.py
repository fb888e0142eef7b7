"""Follows docs/tutorial.md: saves its files and runs its commands, in order."""

import re
import runpy
import shlex
import sys
from pathlib import Path

import networkx as nx
import pytest

import mfcd
from mfcd.cli import main

TUTORIAL = Path(__file__).resolve().parents[2] / "docs" / "tutorial.md"
BLOCK = re.compile(r"(?:Save this as `([^`]+)`[^`]*)?```(\w+)\n(.*?)```", re.DOTALL)


def test_the_tutorial_goes_from_a_csv_file_to_the_true_graph(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    scripts = {}
    for name, language, text in BLOCK.findall(TUTORIAL.read_text("utf-8")):
        if name:
            Path(name).write_text(text, "utf-8")
            continue
        assert language == "sh"
        for program, *arguments in map(shlex.split, text.splitlines()):
            if program == "python":
                monkeypatch.setattr(sys, "argv", arguments)
                scripts[arguments[0]] = runpy.run_path(arguments[0])
            else:
                assert program == "mfcd"
                with pytest.raises(SystemExit) as stop:
                    main(arguments)
                assert stop.value.code == 0, capsys.readouterr().err

    causes = scripts["lab.py"]["CAUSES"]
    truth = {(cause, effect) for effect in causes for cause in causes[effect]}
    found = set(nx.read_graphml("pathway.graphml").edges)
    assert len(found ^ truth) <= 2  # at most one edge reversed
    uncertainty = mfcd.load("pathway.mfcd").history["uncertainty"]
    assert uncertainty.iloc[-1] < uncertainty.iloc[0]
    assert "<h1>pathway</h1>" in Path("pathway.html").read_text("utf-8")
    assert Path("pathway.png").read_bytes().startswith(b"\x89PNG")
