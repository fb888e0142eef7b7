"""fit, init, ask, tell, status and cancel, as a user runs them."""

import io
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mfcd
from mfcd.cli import main
from mfcd.tables import write_table

NAMES = ["=1+1", "[red]x[/b]", "<script>"]
CONFIG = """\
budget = 30
samples = 2
bounds = { "=1+1" = [1, 3] }
fidelities = [{ name = "screen", cost = 2, noise_std = 0.05 }, { name = "exact", cost = 8 }]
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command in a folder that has data.csv and study.toml."""
    monkeypatch.chdir(tmp_path)
    a, b, c = np.random.default_rng(0).normal(size=(3, 200))
    pd.DataFrame(np.c_[a, a + 0.5 * b, c], columns=NAMES).to_csv("data.csv", index=False)
    Path("study.toml").write_text(CONFIG)

    def run(command, *more, status=0):
        with pytest.raises(SystemExit) as stop:
            main([*command.split(), *map(str, more)])
        printed = capsys.readouterr()
        assert stop.value.code == status, printed.err
        return printed

    return run


@pytest.fixture(scope="module")
def first_study(tmp_path_factory):
    return tmp_path_factory.mktemp("first") / "s.db"


@pytest.fixture
def started(run, first_study):
    """The same, with the study s.db."""
    if not first_study.exists():
        run("init --data data.csv --config study.toml", first_study)
    shutil.copy(first_study, "s.db")
    return run


@pytest.fixture
def labelled(run):
    """The same, with a table of labels and counts."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {"strain": random.choice(["-/-", "[wt]"], 80), "n": random.poisson(30, 80)}
    )
    table["size"] = 2 * (table.strain == "-/-") + random.normal(size=80)
    table.to_csv("data.csv", index=False)
    return run


def test_fit_prints_the_posterior(run):
    edges = pd.read_csv(io.StringIO(run("fit data.csv --format csv --seed 1").out))
    p = mfcd.fit("data.csv", seed=1).edge_probabilities()
    assert list(edges) == ["source", "target", "probability", "strength"]
    assert len(edges) == np.count_nonzero(p)
    for source, target, probability, _ in edges.replace("'=1+1", "=1+1").itertuples(index=False):
        assert probability == pytest.approx(p.at[source, target], abs=1e-6)
    table = run("fit data.csv --config study.toml").out
    assert "1 likely edge" in table and "[red]x[/b]" in table


KNOWN = {
    "python": {
        "required": [("D", "A")],
        "forbidden": [("A", "C")],
        "edge_priors": {("x, y", "D"): 0.25},
        "tiers": [["B"], ["C", "x, y"]],
        "soft": ["C"],
        "controls": ["DMSO"],
        "batch": "day",
    },
    "toml": """\
required = [["D", "A"]]
forbidden = [["A", "C"]]
edge_priors = [["x, y", "D", 0.25]]
tiers = [["B"], ["C", "x, y"]]
soft = ["C"]
controls = ["DMSO"]
batch = "day"
""",
    "flags": """--require D,A --forbid A,C --edge-prior '"x, y",D,0.25' --tier B --tier 'C,"x, y"'
        --soft C --control DMSO --batch day""",
}


def test_python_toml_and_flags_say_the_same(run):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 5)), None, [*"ABCD", "x, y"])
    table = table.assign(intervention=["DMSO", "C", "A+B", ""] * 10, day=[1] * 20 + [2] * 20)
    table.loc[3, "A"] = np.nan
    table.to_csv("lab.csv", index=False)
    Path("known.toml").write_text(KNOWN["toml"])
    expected = mfcd.Study("lab.csv", **KNOWN["python"])
    run("init toml.db --data lab.csv --config known.toml")
    printed = run("init flags.db --data lab.csv", *shlex.split(KNOWN["flags"])).out
    assert "40 rows (20 interventional), 1 cell not measured, 2 batches" in printed
    for study in map(mfcd.load, ["toml.db", "flags.db"]):
        assert study.options == expected.options
        assert study.data["intervention"][:4].tolist() == ["", "C (soft)", "A;B", ""]
        p = study.posterior.edge_probabilities()
        assert (p.at["D", "A"], p.at["A", "C"], p.at["C", "B"]) == (1, 0, 0)

    run("init both.db --data lab.csv --config known.toml --forbid B,A")
    assert mfcd.load("both.db").options["forbidden"] == [["A", "C"], ["B", "A"]]


@pytest.mark.parametrize("plan", ["plan.csv", "plan.xlsx"])
def test_a_round(started, plan):
    asked = started(f"ask s.db --budget 16 -n 2 --output {plan}")
    assert "2 experiments to run" in asked.out
    assert f"mfcd tell s.db {plan}" in asked.err
    form = (pd.read_csv if plan.endswith("csv") else pd.read_excel)(plan)
    assert form["id"].tolist() == [1, 1, 2, 2]
    assert form["cost"].sum() == mfcd.load("s.db").reserved

    form.loc[:1, NAMES[1]] = form["value"][:2] + [0.1, -0.2]
    form.loc[:1, NAMES[2]] = [0.3, -0.4]
    write_table(form, plan)
    assert "not told" in started(f"ask s.db --output {plan}", status=2).err
    assert "Recorded 2 rows" in started(f"tell s.db {plan}").out
    assert "Nothing new" in started(f"tell s.db {plan}").out
    assert mfcd.load("s.db").data["=1+1"].iloc[-1] == pytest.approx(form["value"][0])

    status = started(f"status s.db --output {plan}").out
    assert "202 rows" in status and "1 done" in status and "for 1 pending experiment" in status
    assert "Cancelled 1 experiment" in started("cancel s.db 2").out
    assert mfcd.load("s.db").reserved == 0


def test_a_plan_on_standard_output(started):
    plan = pd.read_csv(io.StringIO(started("ask s.db --format csv").out))
    assert plan["id"].tolist() == [1, 1]
    assert "the cheapest costs 2" in started("ask s.db --budget 1").err


@pytest.mark.parametrize("output", ["no/plan.csv", "plan.doc", "data.csv", "s.db"])
def test_a_plan_that_cannot_be_written_reserves_nothing(started, output):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert output in started(f"ask s.db --output {output}", status=2).err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit missing.csv", "missing.csv: No such file"),
        ("fit data.csv --log", "has no logarithm"),
        ("fit data.csv --config data.csv", "data.csv: "),
        ("fit data.csv --require <script>", "--require takes CAUSE,EFFECT"),
        ("fit data.csv --forbid <scrip>,=1+1", "the nearest is '<script>'"),
        ("fit data.csv --edge-prior <script>,=1+1,0,5", "takes CAUSE,EFFECT,PROBABILITY"),
        ("init s.db --data data.csv", "already exists"),
        ("status data.csv", "not an mfcd file"),
        ("ask s.db --budget -1", "budget must be"),
        ("ask s.db --backend gpu", "unknown backend 'gpu'"),
        ("cancel s.db", "--all"),
        ("cancel s.db 7", "no experiment with id 7"),
        ("tell s.db s.db", "s.db"),
    ],
)
def test_bad_input_is_one_message_and_status_2(started, command, message):
    printed = started(command, status=2)
    assert message in printed.err
    assert (printed.out, printed.err.count("\n")) == ("", 1)


@pytest.mark.parametrize("command", ["--profile fit data.csv", "fit data.csv --profile"])
def test_profile(run, command):
    assert "\nfit " in run(command).err


def test_results_are_utf_8_in_any_locale(run):
    pd.read_csv("data.csv").set_axis(["IFNγ", "µ", "C"], axis=1).to_csv("greek.csv", index=False)
    command = [sys.executable, "-m", "mfcd", "fit", "greek.csv"]
    done = subprocess.run(
        command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "ascii"}
    )
    assert "IFNγ" in done.stdout.decode(), done.stderr


def test_help_and_bookkeeping_import_no_more_than_they_need(started):
    script = """
import sys
from mfcd.cli import app
app(["--help"], standalone_mode=False)
assert not {"numpy", "pandas"} & set(sys.modules)
for command in ("fit data.csv", "tell s.db data.csv", "status s.db", "cancel s.db --all"):
    app(command.split(), standalone_mode=False)
assert not {"torch", "matplotlib"} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_batch_from_the_logarithms_of_the_sachs_data(run, shared_data):
    data = "some_cells.csv"
    pd.read_csv(shared_data / "sachs" / "data.csv")[::15].to_csv(data, index=False)
    assert "--batch" in run("init s.db --log --data", data, status=2).err
    assert "9 batches" in run("init s.db --log --batch condition --data", data).out
    run("ask s.db --budget 4 --backend cpu --output plan.csv")
    plan, table = pd.read_csv("plan.csv"), pd.read_csv(data)
    assert 1 <= plan["cost"].sum() <= 4
    for row in plan.itertuples():
        assert table[row.intervention].min() <= row.value <= table[row.intervention].max()


def test_kinds_are_declared_by_flags_and_the_file(labelled):
    Path("kinds.toml").write_text('kinds = { strain = "binary", n = "count" }')
    assert "--kinds NAME=categorical" in labelled("fit data.csv", status=2).err
    assert "(1 categorical, 1 count)" in labelled("fit data.csv --kinds strain=categorical").out
    assert "(1 binary)" in labelled("fit data.csv --kinds strain=binary,n=continuous").out
    assert "(1 binary)" in labelled("fit data.csv --config kinds.toml --kinds n=continuous").out
    assert "(2 categorical)" in labelled("fit data.csv --kinds categorical --ignore size").out
    assert "VARIABLE=KIND" in labelled("fit data.csv --kinds n=count,binary", status=2).err
    assert (
        "line 2, column 'size'"
        in labelled("fit data.csv --config kinds.toml --kinds size=count", status=2).err
    )


def test_a_round_with_labels(labelled):
    Path("kinds.toml").write_text(
        'kinds.strain = "categorical"\ndoses.strain = ["-/-"]\nbounds = {}'
    )
    labelled("init s.db --data data.csv --config kinds.toml")
    assert "-/-" in labelled("ask s.db -n 2 --output plan.csv").out
    plan = pd.read_csv("plan.csv")
    assert plan["value"].tolist() == ["'-/-"] * 2
    plan.assign(n=[28, 31], size=[2.1, 1.7]).to_csv("plan.csv", index=False)
    assert "-/-" in labelled("tell s.db plan.csv").out
    assert "-/-" in labelled("status s.db").out
    labelled("export s.db --format data --output all.csv")
    again = mfcd.fit("all.csv", kinds={"strain": "categorical"})
    assert again.data.domains == mfcd.load("s.db").posterior.data.domains


def test_optimize_plans_labels(labelled):
    labelled("init s.db --data data.csv --kinds strain=categorical --require strain,size")
    assert "strain = -/-" in labelled("optimize s.db --target size --maximize -o plan.csv").out
    pd.read_csv("plan.csv").assign(size=2.2).fillna({"n": 30}).to_csv("plan.csv", index=False)
    labelled("tell s.db plan.csv")
    assert mfcd.load("s.db").data["strain"].iloc[-1] == "-/-"


def test_amend_adds_flags_to_the_options_and_lets_a_file_replace_them(started):
    started("ask s.db")
    a, b, c = NAMES
    printed = started("amend s.db --budget 80 --forbid", f"{a},{b}", "--bounds", f"{c}=-1,1")
    assert "Amended s.db" in printed.out and "of 80" in printed.out
    started("amend s.db --forbid", f"{b},{c}")
    options = mfcd.load("s.db").options
    assert options["forbidden"] == [[a, b], [b, c]]
    assert options["bounds"] == {a: [1, 3], c: [-1, 1]}
    started("amend s.db --config study.toml --reset forbidden")
    study = mfcd.load("s.db")
    assert (study.budget, study.options["forbidden"], len(study.pending)) == (30, [], 1)
    assert "Nothing to change" in started("amend s.db --config study.toml").out
    assert "Amendments" in started("status s.db").out
    assert "LOW,HIGH" in started("amend s.db --bounds A", status=2).err


def test_an_optimisation_keeps_its_progress_in_a_file_on_request(started):
    before, command = Path("s.db").read_bytes(), "optimize s.db --record run.cbo -n 2 --target"
    started(command, NAMES[1], "--output", "plan.csv")
    plan = pd.read_csv("plan.csv")
    assert plan["id"].tolist() == [1, 2]
    plan.iloc[0, plan.columns.get_loc(NAMES[1])] = -1.5
    plan.to_csv("plan.csv", index=False)
    assert "plan of an optimisation" in started("tell s.db plan.csv", status=2).err
    started("tell run.cbo plan.csv")
    started("cancel run.cbo 2 --failed")
    started(command, NAMES[1])  # the study's budget of 30 leaves room for one more
    assert "Spent 16; reserved 8 for 1 pending" in started("status run.cbo").out
    started("amend run.cbo --budget 40")
    assert "2 experiments to run" in started("ask run.cbo -n 5").out
    assert "another aim" in started(command, NAMES[2], status=2).err
    assert Path("s.db").read_bytes() == before


def test_a_question_is_asked_forecast_and_followed(started):
    a, b, c = NAMES
    started(
        "amend s.db --max-targets 2 --untreated --bounds", f"{c}=-1,1", "--about", f"causes_of={b}"
    )
    assert (
        f"Asked about: the direct causes of {b}: 1 of 2 pairs settled" in started("status s.db").out
    )
    printed = started("forecast s.db --budget 4 --rounds 1 --draws 1")
    assert "Spending 4 should take the uncertainty" in printed.out
    assert Path("s-forecast.png").read_bytes().startswith(b"\x89PNG")
    assert "(untreated)" in started("ask s.db -n 2").out
    started("amend s.db --about", f"edges={a},{b}", "--about", f"edges={b},{c}", "--knockdown", b)
    options = mfcd.load("s.db").options
    assert (options["about"], options["knockdowns"]) == (
        {"edges": [[a, b], [b, c]]},
        {b: "unknown"},
    )
    assert "unknown variable" in started("amend s.db --about effects_of=Q", status=2).err


def test_further_targets_and_knock_downs_are_priced_and_explained(started):
    _, b, c = NAMES
    flags = "--max-targets 3 --extra-target-cost 0.5 --strategy round-robin --bounds"
    started(f"amend s.db {flags}", f"{c}=-1,1", "--knockdown", b)
    assert mfcd.load("s.db").options["extra_target_cost"] == 0.5
    assert "Knock-down or other soft intervention" in started("ask s.db").out


def test_a_forecast_speaks_of_the_question(started):
    started("amend s.db --about", f"effect={NAMES[0]},{NAMES[1]}")
    printed = started("forecast s.db --budget 4 --rounds 1 --draws 1")
    assert "should take the width of the effect's 90% interval from" in printed.out
