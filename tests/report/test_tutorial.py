"""Follows each tutorial: saves its files and runs its commands, in order."""

import re
import runpy
import shlex
import sys
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import mfcd
from mfcd.cli import main

DOCS = Path(__file__).resolve().parents[2] / "docs"
BLOCK = re.compile(r"(?:Save this as `([^`]+)`[^`]*)?```(\w+)\n(.*?)```", re.DOTALL)


@pytest.fixture
def follow(tmp_path, monkeypatch, capsys):
    """Runs a page, and returns the globals of each of its scripts."""

    def run(page):
        monkeypatch.chdir(tmp_path)
        scripts = {}
        for name, language, text in BLOCK.findall((DOCS / page).read_text("utf-8")):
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

        return scripts

    return run


def test_the_tutorial_goes_from_a_csv_file_to_the_true_graph(follow):
    scripts = follow("tutorial.md")

    causes = scripts["lab.py"]["CAUSES"]
    truth = {(cause, effect) for effect in causes for cause in causes[effect]}
    found = set(nx.read_graphml("pathway.graphml").edges)
    assert len(found ^ truth) <= 2  # at most one edge reversed
    uncertainty = mfcd.load("pathway.mfcd").history["uncertainty"]
    assert uncertainty.iloc[-1] < uncertainty.iloc[0]
    assert "<h1>pathway</h1>" in Path("pathway.html").read_text("utf-8")
    assert Path("pathway.png").read_bytes().startswith(b"\x89PNG")


def test_the_screen_goes_from_counts_to_signed_effects_and_a_plate(follow):
    scripts = follow("tutorial-screen.md")

    assert pd.read_csv("plate.csv")["value"][0] == "Atf3"
    effects = pd.read_csv("effects.csv").query("probability > 0.5").set_index(["value", "effect"])
    assert np.sign(effects["mean"]).to_dict() == {
        ("Stat2", "Stat1"): -1,
        ("Stat2", "Irf7"): -1,
        ("Rela", "Tnf"): -1,
        ("Atf3", "Il6"): 1,
    }
    assert set(mfcd.load("screen.mfcd").posterior.graph().edges) == {
        *(("guide", gene) for gene in ("Stat1", "Tnf", "Il6")),
        *(("LPS", gene) for gene in ("Tnf", "Il6")),
        ("Stat1", "Irf7"),
    }
    # The error of a log mean: 30 cells of about 16 counts, and twice 150 of about 10.
    error = np.sqrt((1 / 16 + 1 / 10) / 30 + 2 * (1 / 10 + 1 / 10) / 150)
    predicted = scripts["combine.py"]["both"].at["Il6", "mean"]
    assert np.log(predicted / 8) == pytest.approx(0.6 + 0.7, abs=3 * error)
    assert Path("screen.html").exists()
