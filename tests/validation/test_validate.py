"""Held-out conditions are predicted and scored as a direct calculation would."""

import itertools

import numpy as np
import pandas as pd
import pytest

import mfcd
from mfcd.cli import main
from mfcd.validation import validate
from mfcd.validation.baselines import PENALTIES, ridge

pytestmark = pytest.mark.filterwarnings("error")
QUICK = {"method_options": {"mechanism": "linear", "effort": 0.3}}
DRUGS = ["P", "Q", "R"]


def collider(rows=60, seed=0):
    """A → C ← B and C → D, with each of A, B and C set to 3."""
    random, parts = np.random.default_rng(seed), []
    for target, count in [("", 400), *zip("ABC", [rows] * 3, strict=True)]:
        table = pd.DataFrame(random.standard_normal((count, 4)), columns=list("ABCD"))
        for name, causes in {"A": [], "B": [], "C": ["A", "B"], "D": ["C"]}.items():
            table[name] = 3.0 if name == target else table[name] + table[causes].sum(axis=1)
        parts.append(table.assign(intervention=target))
    return pd.concat(parts, ignore_index=True)


def factorial(replicates=10, synergy=0.0):
    table = pd.DataFrame([*itertools.product([0, 1], repeat=3)] * replicates, columns=DRUGS)
    a, b = np.random.default_rng(0).standard_normal((2, len(table)))
    a += 3 * table["P"] - 2 * table["Q"] + synergy * table[DRUGS].prod(axis=1)
    return table.assign(A=a, B=b + a + 3 * table["R"])


def test_the_right_graph_beats_both_baselines_and_its_intervals_cover():
    table = collider()
    result = validate(table, **QUICK)
    scores, measured = result.summary, table.mask(table[["intervention"]].to_numpy() == [*table])
    std, means = measured[list("ABCD")].std(ddof=0), measured.groupby("intervention").mean()
    changes = ((means.drop("") - means.loc[""]) / std).stack()
    assert scores.loc["no change", "error"] == pytest.approx(np.sqrt((changes**2).mean()))
    # A mean of 60 has a standard error of 0.13, and a slope's error adds up to 0.1.
    assert scores.loc["model", "error"] < 0.3 < scores.loc["ridge", "error"]
    assert scores.loc["model", "coverage"] == pytest.approx(0.9, abs=4 * np.sqrt(0.09 / 180))
    assert sorted(result.by_condition.index) == ["set A", "set B", "set C"]


def test_a_held_out_condition_does_not_reach_its_own_prediction():
    plain, surprising = factorial(), factorial(synergy=8)

    def predicted(table):
        rows = validate(table, folds=7, treatments=DRUGS, **QUICK).predictions
        rows = rows.query("condition == 'P + Q + R' and variable == 'A'")
        return rows.set_index("method")["predicted"] * table["A"].std(ddof=0)

    first, second = predicted(plain), predicted(surprising)
    assert first["model"] == pytest.approx(second["model"])
    assert first["ridge"] == pytest.approx(second["ridge"], abs=0.1)  # the yardstick differs
    # The truth is 1; the controls' mean and the fitted one have errors of about 0.3 each.
    assert first[["model", "ridge"]].to_numpy() == pytest.approx(1, abs=4 * 0.45)


def test_ridge_matches_leaving_each_condition_out_by_hand():
    random, condition = np.random.default_rng(1), np.arange(30) // 3
    x, new = random.standard_normal((30, 4)), random.standard_normal((2, 4))
    y = 5 + x[:, :2] + random.standard_normal((30, 2))

    def fitted(rows, penalty, at):
        centred = x[rows] - x[rows].mean(axis=0)
        slopes = np.linalg.solve(centred.T @ centred + penalty * np.eye(4), centred.T @ y[rows])
        return y[rows].mean(axis=0) + (at - x[rows].mean(axis=0)) @ slopes

    def error(penalty):
        left_out = [fitted(condition != c, penalty, x[condition == c]) for c in range(10)]
        return ((y - np.vstack(left_out)) ** 2).sum()

    best = min(PENALTIES, key=error)
    assert PENALTIES[0] < best < PENALTIES[-1]
    assert ridge(x, y, condition, new)[0] == pytest.approx(fitted(condition >= 0, best, new))


def test_logarithms_and_batch_offsets_leave_the_scores_good():
    table = collider()
    day = np.arange(len(table)) % 2
    table["D"] = np.exp(table["D"] + 6 * day)
    scores = validate(table.assign(day=day), log=["D"], batch="day", **QUICK).summary.loc["model"]
    assert scores["error"] < 0.4
    assert scores["coverage"] == pytest.approx(0.9, abs=4 * np.sqrt(0.09 / 180))


def test_a_count_that_is_modelled_by_its_logarithm_is_never_drawn_as_zero():
    a, b = np.random.default_rng(0).standard_normal((2, 200))
    table = np.ceil(np.exp(3 + pd.DataFrame({"A": a, "B": a + b})))
    posterior = mfcd.fit(table, log=True, required=[("A", "B")], **QUICK)
    assert posterior.predict({"A": 1}, level=0.99).loc["B", "lower"] == 1


def test_labels_that_no_other_condition_has_are_remarked_on():
    table = factorial().assign(guide=lambda t: np.where(t["P"], "g1", "control"))
    with pytest.warns(mfcd.MfcdWarning, match="'guide' occurs only in conditions"):
        result = validate(table[["guide", "A", "B"]], treatments=["guide"], **QUICK)
    assert list(result.by_condition.index) == ["guide = g1"]


@pytest.mark.parametrize(
    "rows, options, message",
    [
        ("intervention == ''", {}, "no conditions to hold out: every row is an observation"),
        ("intervention == 'A'", {}, r"one condition \(set A\)"),
        ("D == D", {"soft": True}, "every intervention is soft"),
        ("D == D", {"folds": 1}, "folds must"),
        ("D == D", {"level": 90}, "level must"),
        ("index >= 398 and index < 410", {}, "without the rows of set A: a fit needs"),
    ],
)
def test_what_cannot_be_validated_says_why(rows, options, message):
    with pytest.raises(mfcd.InputError, match=message):
        validate(collider().query(rows), **options)


def test_the_command_takes_a_table_or_a_study_and_plots(tmp_path, monkeypatch, capsys):
    def run(command, status=0):
        with pytest.raises(SystemExit) as stop:
            main(command.split())
        assert stop.value.code == status
        return capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    factorial().to_csv("plate.csv", index=False)
    (tmp_path / "quick.toml").write_text('method_options = {mechanism = "linear", effort = 0.3}')
    flags = "--treatments P,Q,R --config quick.toml"
    of_table = run(f"validate plate.csv {flags} --folds 3").out
    assert "7 conditions held out, in 3 folds" in of_table
    assert (tmp_path / "plate-validation.png").read_bytes().startswith(b"\x89PNG")

    mfcd.Study("plate.csv", treatments=DRUGS, path="plate.mfcd", **QUICK)
    stored = (tmp_path / "plate.mfcd").read_bytes()
    assert run("validate plate.mfcd --folds 3 -o plot.svg").out == of_table
    assert (tmp_path / "plate.mfcd").read_bytes() == stored
    assert "its own options" in run("validate plate.mfcd --log", 2).err
    assert "must end in" in run("validate plate.mfcd -o plate.csv", 2).err
