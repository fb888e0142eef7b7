"""Wild rows are named and teach nothing, true surprises count, and doubt is not called settled."""

import warnings

import numpy as np
import pandas as pd
import pytest

import mfcd
from mfcd.cli import main
from mfcd.core.errors import MfcdWarning
from mfcd.model.wild_rows import Usual
from mfcd.options import FitOptions
from mfcd.simulate import ordinary_system, random_model
from mfcd.simulate.ordinary import KINDS
from mfcd.study.study import space_of
from mfcd.study.uncertainty import is_settled, open_pairs
from mfcd.tables import read_table

pytestmark = pytest.mark.filterwarnings("error:.*out of line:mfcd.core.errors.MfcdWarning")
# Two fits' difference in a probability, if a tenth of their 4,000 draws are independent.
CHANCE = 4 * np.sqrt(2 * 0.25 / 400)


class Repeats:
    def __init__(self, fidelity):
        self.fidelity = fidelity

    def choose(self, request):
        return [(name, 1.5, self.fidelity) for name in "AAC"]


def probabilities(study):
    with warnings.catch_warnings(action="ignore"):
        return study.posterior.edge_probabilities()


def wild_rows(*parts, **options):
    layout, samples = read_table(pd.concat(parts), FitOptions.check(options), None)
    return np.flatnonzero(Usual(layout.dataset(samples)).wild_rows()).tolist()


@pytest.mark.parametrize("fidelity", ["screen", "exact"])
def test_wild_results_are_named_kept_powerless_and_mended(pairs, fidelity):
    study = pairs.study(strategy=Repeats(fidelity))
    before, right = probabilities(study), pairs.fill(study.ask(n=3))
    wrong = right.assign(
        **{v: right[v] * np.where(right["intervention"] == v, 1, 256) for v in "ABCD"}
    )
    with pytest.warns(MfcdWarning, match=r"wildly.*row 0 \(id 1\), row 1 \(id 2\), row 2 \(id 3\)"):
        study.tell(wrong)
    assert np.array_equal(study.data[pairs.variables].tail(3), wrong[pairs.variables])
    assert (abs(probabilities(study) - before) < CHANCE).all(axis=None)
    assert study.posterior.diagnostics.figures["outliers"] == 3

    study.tell(right, correct=True)
    assert np.array_equal(study.data[pairs.variables].tail(3), right[pairs.variables])
    assert probabilities(study).loc["A", "B"] > 0.8
    assert not study.posterior.diagnostics.warnings


@pytest.mark.parametrize("setting", [{}, {"A": 1.5}])
def test_wild_extra_rows_widen_no_range_and_make_the_study_no_surer(pairs, setting):
    study = mfcd.Study(pairs.sample(200))
    before, high, rows = probabilities(study), space_of(study).high, pairs.sample(3, **setting)
    rows[pairs.variables] *= 256
    with pytest.warns(MfcdWarning, match="3 rows are wildly out of line"):
        study.tell(rows)
    assert (abs(probabilities(study) - before) < CHANCE).all(axis=None)
    assert np.array_equal(space_of(study).high, high)


def test_the_command_names_the_file_s_lines(pairs, tmp_path, capsys):
    pairs.study(path=tmp_path / "study.mfcd")
    rows = pairs.sample(4)
    rows.loc[2, pairs.variables] *= 256
    rows.assign(fidelity="exact").to_csv(tmp_path / "more.csv", index=False)
    with pytest.raises(SystemExit):
        main(["tell", str(tmp_path / "study.mfcd"), str(tmp_path / "more.csv")])
    assert "1 row is wildly out of line with the rest: line 4 (id 1)" in capsys.readouterr().err


def test_one_far_result_is_named_and_keeps_its_weight(pairs):
    study = mfcd.Study(pairs.sample(200))
    with pytest.warns(MfcdWarning, match="out of line in 'B': row 0 .* counts in full"):
        study.tell(pairs.sample(1, A=1.0).assign(B=50.0))
    assert not wild_rows(study.data)


def test_a_large_effect_that_runs_down_a_chain_is_not_wild():
    noise = np.random.default_rng(0).standard_normal((301, 5))
    noise[-1, 1] += 60
    table = pd.DataFrame(noise.cumsum(axis=1), columns=list("ABCDE"))
    assert not wild_rows(table.assign(intervention=[""] * 300 + ["A"]))
    table.iloc[-1, 1:] = [256, -300, 180, -90]
    assert wild_rows(table.assign(intervention=[""] * 300 + ["A"])) == [300]


def test_a_repeat_that_agrees_restores_a_row(pairs):
    controls, rows = pairs.sample(200), pairs.sample(2, A=1.0)
    rows[["B", "C", "D"]] += [80, 50, -70]
    assert wild_rows(controls, rows[:1]) == [200] and not wild_rows(controls, rows)


@pytest.mark.parametrize("mechanism", ["linear", "mlp"])
def test_settings_hundreds_of_deviations_out_are_not_wild(mechanism):
    model = random_model(8, mechanism=mechanism, noise_std=0.01, seed=1)
    rows = [model.sample(1, {name: 5.0}).assign(intervention=name) for name in model.variables]
    assert not wild_rows(model.sample(200), *rows)


def cascade(n, spread=0.1, seed=0, **setting):
    """Positive amounts: B is in proportion to A and C to B, while D and E stand apart."""
    table = pd.DataFrame(
        np.random.default_rng(seed).lognormal(0, spread, (n, 5)), columns=[*"ABCDE"]
    )
    table["A"] = setting.get("A", 1e4 * table["A"])
    table["B"] *= table["A"]
    table["C"] *= table["B"] / 2
    return table.assign(D=300 * table["D"], E=5e4 * table["E"], intervention="A" if setting else "")


@pytest.mark.parametrize("gain", [1e-6, 1e-3, 1e3, 1e6])
@pytest.mark.parametrize("spread", [0.02, 0.1, 0.4])
@pytest.mark.parametrize("setting", [{}, {"A": 1e4}])
def test_a_wrong_gain_is_wild_in_both_directions(gain, spread, setting):
    rows = cascade(3, spread, 1, **setting)
    rows[[name for name in "ABCDE" if name not in setting]] *= gain
    assert wild_rows(cascade(60, spread), rows) == [60, 61, 62]


@pytest.mark.filterwarnings("ignore:the table repeats")
@pytest.mark.parametrize("level", [0, 1e-6, 10, 1000])
@pytest.mark.parametrize("label", ["A", "A (soft)"])
@pytest.mark.parametrize("names", ["ABC", "ABCDE"])
def test_a_knockout_that_takes_its_descendants_with_it_is_not_wild(level, label, names):
    rows = cascade(3, 0.3, 1, A=level).assign(intervention=label)
    assert not wild_rows(*(each[[*names, "intervention"]] for each in (cascade(60, 0.3), rows)))


def test_a_drug_that_lowers_everything_is_named_and_counts():
    study = mfcd.Study(cascade(60, 0.2).assign(drug=[0, 1] * 30), treatments=["drug"])
    rows = cascade(2, 0.2, 1).assign(drug=1)
    rows[[*"ABCDE"]] /= 1000
    with pytest.warns(MfcdWarning, match="2 rows are far out of line .* counts in full"):
        study.tell(rows)


@pytest.mark.filterwarnings("ignore:2 of 62 rows hold outliers")
def test_results_with_points_between_thousands_widen_no_range(tmp_path):
    study = mfcd.Study(cascade(60)[[*"ABCE"]].round())
    low, path = space_of(study).low, tmp_path / "results.csv"
    path.write_text("A;B;C;E\n10.120;9.980;5.310;50.020\n11.020;10.480;4.910;54.420\n")
    with pytest.warns(MfcdWarning, match="2 rows are wildly out of line with the rest: line 2"):
        study.tell(path)
    assert np.array_equal(space_of(study).low, low)


def test_a_noisy_instrument_s_rows_are_not_wild(pairs):
    rows = pairs.sample(3, A=1.0).assign(fidelity="rough")
    rows[["B", "C", "D"]] += 100 * pairs.random.standard_normal((3, 3))
    for noise_std in (100, None):
        fidelities = [mfcd.Fidelity("rough", noise_std=noise_std), mfcd.Fidelity("real")]
        assert not wild_rows(pairs.sample(200).assign(fidelity="real"), rows, fidelities=fidelities)


@pytest.mark.parametrize("kind", KINDS)
def test_clean_screens_have_no_wild_rows(kind):
    system = ordinary_system(kind, 6)
    assert not wild_rows(system.sample(500), system.screen(5))


@pytest.mark.filterwarnings("ignore:the model does not fit|.*feedback")
def test_no_command_is_sure_beside_a_warning_of_feedback(tmp_path, capsys):
    a, b, c = np.random.default_rng(0).standard_normal((3, 300))
    parts = [
        pd.DataFrame({"A": (a + 0.6 * b) / 0.64, "B": (b + 0.6 * a) / 0.64}),
        pd.DataFrame({"A": 3.0, "B": 1.8 + c[:200], "intervention": "A"}),
        pd.DataFrame({"A": 1.8 + c[270:], "B": 3.0, "intervention": "B"}),
    ]
    options = {"path": tmp_path / "study.mfcd", "method_options": {"mechanism": "linear"}}
    study = mfcd.Study(pd.concat(parts), **options)
    assert open_pairs(study.posterior).empty and not is_settled(study.posterior)
    for command in ("status", "ask"):
        with pytest.raises(SystemExit):
            main([command, str(study.path)])
    printed = "".join(capsys.readouterr())
    assert "feedback among 'A' and 'B'" in printed
    assert "settled" not in printed and "worth their cost" not in printed
