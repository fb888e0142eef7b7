"""Treatments: what each acts on, untried combinations, and designs that cannot tell."""

import numpy as np
import pandas as pd
import pytest

import mfcd
from mfcd.posterior import Knowledge, restore

pytestmark = pytest.mark.filterwarnings("error::mfcd.MfcdWarning")

GUIDES = [f"g{number}" for number in range(40)]
BOTH = ["guide", "drug"]


def screen(rows=1200, seed=0):
    """g3 knocks A out without moving its reading, and so lowers B. The drug raises C."""
    random = np.random.default_rng(seed)
    guide = random.choice(["control"] * 10 + GUIDES, rows)
    drug = random.choice([0.0, 1.0, 2.0], rows) * (guide != "g3")
    a, b, c = random.normal(size=(3, rows))
    b = b - 2 * (guide == "g3")
    return pd.DataFrame({"A": a, "guide": guide, "B": b, "drug": drug, "C": c + b / 2 + drug})


def dosed(doses, response=lambda dose: 2 * dose, seed=0):
    noise = np.random.default_rng(seed).normal(size=(2, len(doses)))
    return pd.DataFrame({"drug": doses, "X": response(doses) + noise[0], "Y": noise[1]})


@pytest.fixture(scope="module")
def posterior():
    return mfcd.fit(screen(), treatments=BOTH)


def test_one_guide_among_forty_shows_its_target(posterior):
    assert set(posterior.graph().edges) == {("guide", "B"), ("B", "C"), ("drug", "C")}
    assert not posterior.edge_probabilities()[BOTH].any(axis=None)
    assert posterior.kinds["guide"] == "categorical"


def test_each_label_has_its_own_effect_and_probability(posterior):
    effects = posterior.effects("guide", "B").set_index("value")
    assert sorted(effects.index) == sorted(GUIDES)
    assert set(effects["baseline"]) == {"control"}
    assert effects.index[effects["probability"] > 0.5].tolist() == ["g3"]
    error = (screen()["guide"] == "g3").sum() ** -0.5
    assert effects.at["g3", "mean"] == pytest.approx(-2, abs=3 * error)


def test_nothing_has_an_effect_on_a_treatment(posterior):
    effects = posterior.effects("drug")
    assert set(effects["effect"]) == {"A", "B", "C"} and "category" not in effects


def test_an_untried_combination_is_predicted_and_other_treatments_rest(posterior):
    error = (screen()["guide"] == "g3").sum() ** -0.5
    both = posterior.predict({"guide": "g3", "drug": 2})["mean"]
    assert both["C"] == pytest.approx(-2 / 2 + 2, abs=3 * error)
    untreated = posterior.predict()
    assert untreated.at["C", "mean"] == pytest.approx(0, abs=3 * 1.2 / 400**0.5)
    assert untreated.loc["drug", ["mean", "std"]].tolist() == [0, 0]
    assert untreated.at["guide", "probabilities"]["control"] == 1


def test_particles_rest_and_follow_a_label(posterior):
    particles, g3 = posterior.particles(64), posterior.data.domains[1].encode("guide", "g3")
    settings = np.full((2, 5 + len(GUIDES)), np.nan)
    settings[1, 1] = g3
    means = particles._simulate(settings, 400, 0).mean(axis=(1, 2))
    assert means[:, [1, 3]] == pytest.approx(np.array([[0, 0], [g3, 0]]), abs=1e-3)
    assert means[:, 2] == pytest.approx([0, -2], abs=3 / 20**0.5)


def test_a_stored_fit_is_restored(posterior):
    known = Knowledge.build(posterior.variables)
    again = restore(posterior.data, known, "collapsed", posterior.state())
    assert again.edge_probabilities().equals(posterior.edge_probabilities())
    assert again.predict({"guide": "g3"}).equals(posterior.predict({"guide": "g3"}))


def test_a_treatment_directs_the_edges_downstream():
    table = dosed(np.tile([0.0, 1.0], 200)).eval("Y = Y + X")
    assert mfcd.fit(table, treatments="drug").edge_probabilities().at["X", "Y"] > 0.95


def test_a_dilution_series_shows_where_the_response_rises():
    def response(dose):
        return 6 * dose / (dose + 0.03)

    series = [0, 0.001, 0.01, 0.1, 1, 10, 100]
    posterior = mfcd.fit(dosed(np.repeat(series, 50), response), treatments=["drug"])
    effects = posterior.effects("drug", "X")
    assert effects["value"].tolist() == series[1:]
    truth = response(effects["value"]).tolist()
    assert effects["mean"].tolist() == pytest.approx(truth, abs=3 * (2 / 50) ** 0.5)
    drawn = posterior.particles(64)._simulate(np.array([[0.01, np.nan, np.nan]]), 200, 0)
    assert drawn[..., 1].mean() == pytest.approx(response(0.01), abs=3 / 50**0.5)


def test_knowledge_of_a_treatment_holds_for_its_labels():
    table = screen(300).replace({"guide": dict.fromkeys(GUIDES[4:], "control")})
    known = {"forbidden": [("guide", "A")], "required": [("guide", "C")]}
    p = mfcd.fit(table, treatments=BOTH, **known).edge_probabilities()
    assert p.loc["guide", ["A", "C"]].tolist() == [0, 1]
    with pytest.raises(mfcd.InputError, match="'drug' is a treatment, which has no causes"):
        mfcd.fit(table, treatments=BOTH, required=[("A", "drug")])


@pytest.mark.parametrize(
    ("column", "message"),
    [(0, "never applied"), (5, "the same in every row"), ("g1", "'g1' in every row")],
)
def test_a_treatment_that_never_varies(column, message):
    table = dosed(np.tile([0.0, 1.0], 50)).assign(other=column)
    with pytest.warns(mfcd.MfcdWarning, match=f"'other' is {message}.*never varies"):
        posterior = mfcd.fit(table, treatments=["drug", "other"])
    assert set(posterior.graph().edges) == {("drug", "X")}
    assert message in posterior.diagnostics.warnings[0]
    if column != "g1":
        with pytest.warns(mfcd.MfcdWarning, match="'other' was never 1"):
            posterior.predict({"other": 1})


def test_a_treatment_without_a_control():
    table = dosed(np.tile([1.0, 2.0], 50))
    with pytest.warns(mfcd.MfcdWarning, match="'drug' has no control"):
        assert mfcd.fit(table, treatments=["drug"]).effects("drug", "X")["baseline"].item() == 1
    table["drug"] = table["drug"].map({1: "Buffer", 2: "MEKi"})
    with pytest.warns(mfcd.MfcdWarning, match="'drug' has no control.*compared with 'Buffer'"):
        effect = mfcd.fit(table, treatments=["drug"]).effects("drug", "X")
    assert effect["mean"].item() == pytest.approx(2, abs=3 * (2 / 50) ** 0.5)
    assert not mfcd.fit(table, treatments=["drug"], controls=["buffer"]).diagnostics.warnings


def test_treatments_that_always_come_together_share_the_credit():
    table = dosed(np.tile([0.0, 1.0], 100)).eval("other = 10 * drug")
    with pytest.warns(mfcd.MfcdWarning, match="'drug' and 'other' are always given together"):
        posterior = mfcd.fit(table, treatments=["drug", "other"])
    assert posterior.edge_probabilities().loc[["drug", "other"], "X"].tolist() == [0.5, 0.5]
    error = 3 / 100**0.5
    together = posterior.predict({"drug": 1, "other": 10})
    assert together.at["X", "mean"] == pytest.approx(2, abs=error)
    alone = posterior.effects("other", "X")[["mean", "lower", "upper"]].iloc[0]
    assert alone.tolist() == pytest.approx([1, 0, 2], abs=2 * error)


def test_treatments_of_which_one_is_always_given():
    table = dosed(np.tile([1.0, 0, 0], 40)).assign(b=[0, 1, 0] * 40, c=[0, 0, 1] * 40)
    with pytest.warns(mfcd.MfcdWarning, match="'c' follows from 'drug' and 'b'"):
        assert ("drug", "X") in mfcd.fit(table, treatments=["drug", "b", "c"]).graph().edges


def test_a_treatment_that_fills_whole_batches():
    table = dosed(np.tile([0.0, 1.0], 50)).assign(plate=["first", "second"] * 50)
    with pytest.warns(mfcd.MfcdWarning, match="'drug' is constant within each batch"):
        mfcd.fit(table, treatments=["drug"], batch="plate")


def test_intervals_allow_for_doubt_about_a_dose_scale():
    covered = []
    for seed in range(12):
        table = dosed(np.repeat([0, 0, 0.1, 1, 10], 40), lambda dose: 2 * dose / (dose + 1), seed)
        rows = mfcd.fit(table, treatments=["drug"]).effects("drug", "X")
        truth = 2 * rows["value"] / (rows["value"] + 1)
        covered.append(truth.between(rows["lower"], rows["upper"]))
    assert np.mean(covered, axis=0).min() > 0.9 - 3 * np.sqrt(0.09 / 12)


@pytest.mark.parametrize("dose", [-1, 20])
def test_a_dose_beyond_those_tried_draws_a_warning(posterior, dose):
    with pytest.warns(mfcd.MfcdWarning, match="'drug' was tried only from 0 to 2"):
        posterior.predict({"drug": dose})


def test_a_label_given_as_the_cause_names_its_treatment(posterior):
    with pytest.raises(mfcd.InputError, match="'g3' is a label of 'guide'"):
        posterior.effects("g3")


def test_a_treated_reading_that_its_replicates_contradict_is_wild():
    table = dosed(np.repeat([0, 1], [100, 20]))
    table.loc[110, "Y"] = 9000
    with pytest.warns(mfcd.MfcdWarning, match="1 of 120 rows hold outliers.*: 111"):
        predicted = mfcd.fit(table, treatments=["drug"]).predict({"drug": 1}).loc["Y"]
    assert predicted[["mean", "std"]].tolist() == pytest.approx([0, 1], abs=4 / 120**0.5)
