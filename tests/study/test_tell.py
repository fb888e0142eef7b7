"""Real life: experiments fail, change, are corrected, arrive unrequested and are told twice."""

import numpy as np
import pandas as pd
import pytest

import mfcd
from mfcd import InputError, MfcdWarning
from mfcd.tables import write_table


def states(study):
    return study.experiments["state"].tolist()


def test_a_filled_plan_is_told_as_it_is(asked, pairs):
    study, plan = asked
    assert (study.spent, study.reserved) == (0, 18)
    filled = pairs.fill(plan)
    assert study.tell(filled)["id"].tolist() == [1, 2, 3]
    assert (study.spent, study.reserved) == (18, 0)
    told = study.data.tail(3).reset_index(drop=True)
    columns = ["id", "intervention", "fidelity", *pairs.variables]
    pd.testing.assert_frame_equal(told[columns], filled[columns], check_dtype=False)


def test_blank_rows_stay_pending_until_the_same_form_has_them(asked, pairs):
    study, plan = asked
    with pytest.raises(InputError, match="nothing to tell"):
        study.tell(plan)
    filled = pairs.fill(plan)
    study.tell(pd.concat([filled[:1], plan[1:]]))
    assert states(study) == ["done", "pending", "pending"]
    with pytest.warns(MfcdWarning, match="skipped 1 row"):
        study.tell(filled)
    assert (len(study.data), study.spent) == (203, 18)


def test_an_id_alone_means_as_planned(asked):
    study, _ = asked
    study.tell(pd.DataFrame({"D": [0.4], "c": [0.3], "ID": [3.0], "A": [0.1]}))
    row = study.data.iloc[-1]
    assert row[["A", "B", "C", "D"]].tolist() == [0.1, -1.0, 0.3, 0.4]
    assert row[["intervention", "fidelity"]].tolist() == ["B", "screen"]


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_telling_twice_counts_once(asked, pairs, tmp_path, suffix):
    study, plan = asked
    results = pd.concat([pairs.fill(plan), pairs.sample(5, D=1.0)], ignore_index=True)
    study.tell(results)
    before = study.data
    write_table(results.round(14)[::-1], tmp_path / f"again{suffix}")
    for again in (results, tmp_path / f"again{suffix}", results.drop(columns="id"), study.data):
        with pytest.warns(MfcdWarning, match="told before"):
            assert study.tell(again).empty
    pd.testing.assert_frame_equal(study.data, before)
    assert study.spent == 18


def test_a_growing_spreadsheet_adds_only_its_new_rows(asked, pairs):
    study, _ = asked
    sheet = pairs.sample(9)
    study.tell(sheet[:4])
    with pytest.warns(MfcdWarning, match="skipped 4 rows"):
        assert study.tell(sheet)["rows"].tolist() == [5]
    assert (len(study.data), study.spent) == (209, 0)


@pytest.mark.parametrize("digits", ["%.9f", "%.10g", "%f", "%.7e"])
def test_a_sheet_saved_again_with_fewer_digits_is_recognised(asked, pairs, tmp_path, digits):
    study, _ = asked
    sheet = pairs.sample(3005)
    study.tell(sheet[:3000])
    sheet.to_csv(tmp_path / "sheet.csv", index=False, float_format=digits)
    with pytest.warns(MfcdWarning, match="skipped 3000 rows"):
        assert study.tell(tmp_path / "sheet.csv")["rows"].tolist() == [5]


def test_new_counts_that_equal_old_ones_by_chance_are_kept():
    counts = pd.DataFrame(np.random.default_rng(0).poisson(1, (400, 3)), columns=list("ABC"))
    study = mfcd.Study(counts[:300])
    assert study.tell(counts[300:])["rows"].tolist() == [100]
    for again in (counts[300:], counts):
        with pytest.warns(MfcdWarning, match="told before"):
            assert study.tell(again).empty


def test_rows_told_without_their_id_and_then_with_it_count_once(asked, pairs):
    study, plan = asked
    filled = pairs.fill(plan)
    study.tell(filled.drop(columns="id"))
    assert study.reserved == 18
    study.tell(filled)
    assert (len(study.data), study.spent, study.reserved) == (203, 18, 0)


def test_other_results_for_an_id_need_to_be_called_a_correction(asked, pairs):
    study, plan = asked
    filled = pairs.fill(plan)
    study.tell(filled)
    filled.loc[0, "D"] = 0.25
    with pytest.raises(InputError, match="experiment 1 already has other results.*--correct"):
        study.tell(filled)
    with pytest.raises(InputError, match="a correction needs the id"):
        study.tell(filled.drop(columns="id"), correct=True)
    study.tell(filled[:1], correct=True)
    data = mfcd.load(study.path).data
    assert data.loc[data["id"] == 1, "D"].tolist() == [0.25]
    assert study.spent == 18
    assert [record.kind for record in study._journal.store.read()].count(
        "tell"
    ) == 2  # both are kept


def test_further_samples_of_an_experiment_cost_nothing_more(asked, pairs):
    study, _ = asked
    samples = pairs.sample(3, A=2.0).assign(id=1)
    study.tell(samples[:2].assign(cost=11))
    study.tell(samples)
    assert (len(study.data), study.spent) == (203, 11)


def test_bad_results_can_be_withdrawn(asked, pairs):
    study, _ = asked
    extra = study.tell(pairs.sample(20))["id"].item()
    study.tell(pd.DataFrame({"id": [extra], "status": ["failed"]}), correct=True)
    assert len(study.data) == 200
    assert study.posterior.fidelities()["rows"].sum() == 200


def test_cancelling_frees_the_cost_and_failing_charges_it(asked, pairs):
    study, plan = asked
    study.cancel(1)
    study.cancel(plan["id"][2:], failed=True)
    assert states(study) == ["cancelled", "pending", "failed"]
    assert (study.spent, study.reserved) == (2, 8)
    for ids, message in ([2, 1], "1: it is cancelled"), ([2, 9], "no experiment with id 9"):
        with pytest.raises(InputError, match=message):
            study.cancel(ids)
    study.tell(pairs.fill(plan[:1]))  # it was run after all
    assert states(study) == ["done", "pending", "failed"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"id": [1, 2, 44]}, "row 2: there is no experiment with id 44"),
        ({"id": [1, 2, 2.5]}, "id '2.5'"),
        ({"status": ["", "", "faild"]}, "'faild'; the nearest is 'failed'"),
        ({"status": "failed", "id": [1, 2, None]}, "row 2 is marked as failed, but has no id"),
        ({"fidelity": ["exact", "exact", "cheap"]}, "unknown fidelity 'cheap'"),
        ({"D": [1, 2, "high"]}, "row 2, column 'D': 'high'"),
        ({"D": [1, 2, np.inf]}, "infinite"),
        ({"cost": [8, 8, -1]}, "negative"),
    ],
)
def test_one_bad_row_records_nothing(asked, pairs, change, message):
    study, plan = asked
    before = study.path.read_bytes()
    with pytest.raises(InputError, match=message):
        study.tell(pairs.fill(plan).assign(**change))
    assert study.path.read_bytes() == before
    assert states(study) == ["pending"] * 3


@pytest.mark.parametrize(
    ("renaming", "message"),
    [
        ({"D": "E"}, r"no column 'D' \(it has 'E'\)"),
        ({"intervention": "interventions"}, "the nearest is 'intervention'"),
        ({"intervention": "target"}, "unknown column 'target'"),
    ],
)
def test_a_misnamed_column_is_not_passed_over(asked, pairs, renaming, message):
    with pytest.raises(InputError, match=message):
        asked[0].tell(pairs.sample(3, A=1.0).rename(columns=renaming))


def test_notes_in_a_plan_are_left_out(asked, pairs):
    study, plan = asked
    with pytest.warns(MfcdWarning, match="left out unknown columns: 'operator'"):
        assert len(study.tell(pairs.fill(plan).assign(operator="night shift"))) == 3


def test_an_array_with_a_mask(asked):
    study, _ = asked
    study.tell(np.array([[1.0, 2.0, 3.0, 4.0]]), intervened=[[1, 0, 1, 0]])
    assert study.data["intervention"].iloc[-1] == "A;C"


def test_the_stored_data_fit_as_they_are(pairs):
    study = mfcd.Study(pairs.sample(100).assign(day="first"), pairs.fidelities, batch="day")
    study.tell(pairs.sample(30, A=2.0).assign(day="second", fidelity="screen"))
    study.tell(pairs.sample(30).assign(intervention="C (soft)"))
    ours, theirs = study.posterior.data, mfcd.fit(study.data, pairs.fidelities, batch="day").data
    assert np.bincount(ours.batch).tolist() == [100, 30, 30]
    for name in ("values", "hard", "soft", "level", "batch"):
        assert np.array_equal(getattr(ours, name), getattr(theirs, name))


def test_a_code_for_not_measured_is_noticed_in_a_few_results(asked, pairs):
    study, plan = asked
    with pytest.raises(InputError, match="9999.*missing"):
        study.tell(pairs.fill(plan).assign(D=[9999, 0.1, 9999]))
    study.amend(missing=[9999])
    study.tell(pairs.fill(plan).assign(D=[9999, 0.1, 9999]))
    assert study.data["D"].isna().sum() == 2
