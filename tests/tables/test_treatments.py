"""Reading the columns of treatments."""

import numpy as np
import pandas as pd
import pytest

import mfcd
from mfcd.cli.fit_flags import gather
from mfcd.options import FitOptions
from mfcd.tables import read_table

pytestmark = pytest.mark.filterwarnings("ignore:treatment 'T' is blank")


def read(cells, **options):
    readings = np.random.default_rng(0).poisson(50, (2, len(cells)))
    table = pd.DataFrame({"T": cells, "X": readings[0], "Y": readings[1]})
    layout, samples = read_table(table, FitOptions.check({"treatments": ["T"]} | options))
    return layout.dataset(samples)


@pytest.mark.parametrize(
    ("cells", "doses"),
    [
        ([0, 1, 2, 3, 4, 5], [0, 1, 2, 3, 4, 5]),  # not taken for row numbers
        ([np.nan, 0.5, 0], [0, 0.5, 0]),
        (["", "2.5", "control", "NA", "DMSO"], [0, 2.5, 0, 0, 0]),
        ([True, False], [1, 0]),
        (["TRUE", "FALSE"], [1, 0]),
    ],
)
def test_a_dose_is_zero_unless_applied(cells, doses):
    data = read(cells, controls=["DMSO"])
    assert data.values[:, 0].tolist() == doses
    assert data.hard[:, 0].tolist() == data.disturbed.tolist() == list(map(bool, doses))
    assert data.treatments.tolist() == [True, False, False]


@pytest.mark.parametrize(
    ("cells", "labels", "codes"),
    [
        (["b", "Ctrl", "a", None, "non-targeting", "Ctrl"], ("Ctrl", "a", "b"), [2, 0, 1, 0, 0, 0]),
        (["a", "", "a"], ("control", "a"), [1, 0, 1]),
        (["+", "-"], ("-", "+"), [1, 0]),
        (["treated", "Untreated"], ("Untreated", "treated"), [1, 0]),
        (["DMSO", "ctrl"], ("ctrl", "DMSO"), [1, 0]),
        (["yes", "no"], ("no", "yes"), [1, 0]),
        (["NO", "none"], ("none", "NO"), [1, 0]),
        (pd.Categorical(["a", "b", "obs"], ["z", "b", "a", "obs"]), ("obs", "b", "a"), [2, 1, 0]),
    ],
)
def test_every_word_for_a_control_is_the_first_label(cells, labels, codes):
    data = read(cells)
    assert (data.domains[0].labels, data.values[:, 0].tolist()) == (labels, codes)


def test_a_vehicle_among_doses_is_none():
    assert read(["DMSO", "DMSO", "0.1", "1"]).values[:, 0].tolist() == [0, 0, 0.1, 1]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["0", "#N/A", "1"], "'T' is blank in 1 rows, first in row 1"),
        (["ctrl", "a", "", ""], "'T' is blank in 2 rows, first in row 2"),
        (["ctrl", "sg1", "SG1"], "'SG1' and 'sg1' count as two"),
    ],
)
def test_likely_slips_draw_a_warning(cells, message):
    with pytest.warns(mfcd.MfcdWarning, match=message):
        read(cells)


def test_numbers_are_labels_if_declared_so():
    data = read([7, 0, 3], kinds={"T": "categorical"})
    assert data.domains[0].labels == ("0", "3", "7")


def test_options_for_all_variables_pass_over_treatments():
    assert read(["a", "ctrl"], kinds="count").domains[0].kind == "categorical"
    data = read([0, 2.5], log=True, soft=True, variables=["X", "Y"])
    assert data.log.tolist() == [False, True, True]
    assert data.hard[1, 0] and not data.soft.any()


def test_a_treatment_may_have_hundreds_of_labels():
    assert len(read(["control", *(f"g{at}" for at in range(500))]).domains[0].levels) == 501


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (["1", "1o", "10", "0"], {}, "row 1, column 'T': '1o' is not a number"),
        ([0, 1], {"treatments": ["t"]}, "treatments: 't'; the nearest is 'T'"),
        ([0, 1], {"ignore": ["T"]}, "both `treatments` and `ignore`"),
        ([0, 1], {"log": ["T"]}, "'T' is a treatment.*no logarithm"),
        ([0, 1], {"batch": "T"}, "'T' is the batch column"),
        ([0, 1], {"treatments": ["T", "X", "Y"]}, "every variable is a treatment"),
        ([0, 1], {"fidelities": [{"name": "a", "measures": ["T"]}]}, "measures only treatments"),
        ([f"g{at}" for at in range(2001)], {}, "'T' has 2,002 labels"),
    ],
)
def test_bad_input_is_named(cells, options, message):
    with pytest.raises(mfcd.InputError, match=message):
        read(cells, **options)


def test_treatments_of_an_anndata_are_annotations():
    anndata = pytest.importorskip("anndata")
    counts = pd.DataFrame({"X": [3.0, 1], "Y": [2.0, 5]}, ["c1", "c2"])
    cells = anndata.AnnData(counts, obs=pd.DataFrame({"guide": ["X", "ctrl"]}, counts.index))
    layout, _ = read_table(cells, FitOptions.check({"treatments": ["guide"]}))
    assert layout.labels == {"guide": ["ctrl", "X"]}


def test_the_flag_adds_to_the_file(tmp_path):
    (tmp_path / "study.toml").write_text('treatments = ["guide"]')
    options = gather(config=tmp_path / "study.toml", treatments=["a,b", "c"])
    assert options["treatments"] == ["guide", "a", "b", "c"]
