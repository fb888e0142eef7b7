"""Label columns: what was set, by which instrument, in which batch."""

import numpy as np
import pandas as pd
import pytest

from mfcd import Fidelity, InputError, MfcdWarning
from mfcd.options import FitOptions
from mfcd.tables import read_table

pytestmark = pytest.mark.filterwarnings("error")

NAMES = ["A", "B", "NA", "17", "CD4+", "x,y", "Ras", "RAS"]
TWO = [Fidelity("screen", measures=["A"]), Fidelity("exact")]


def read(columns, /, **options):
    return read_table(pd.DataFrame(columns), FitOptions.check(options))


def targets(label, **options):
    layout, samples = read(dict.fromkeys(NAMES, [1.0]) | {"intervention": [label]}, **options)
    return layout.describe_targets(samples)[0]


@pytest.mark.parametrize(
    "label", ["", " ", None, np.nan, "obs", "ctrl", "Control", "NONE", "non-targeting", "na"]
)
def test_controls(label):
    assert targets(label) == ""


@pytest.mark.parametrize(
    ("label", "meaning"),
    [
        (" a ", "A"),
        ("A;B", "A;B"),
        ("B, A", "A;B"),
        ("A+B", "A;B"),
        ("A+ctrl", "A"),
        ("NA", "NA"),
        (17, "17"),
        (17.0, "17"),
        ("CD4+", "CD4+"),
        ("CD4+;x,y", "CD4+;x,y"),
        ("RAS", "RAS"),
        ("A(Soft)", "A (soft)"),
        ("A + B (soft)", "A;B (soft)"),
    ],
)
def test_targets(label, meaning):
    assert targets(label) == meaning
    assert targets(meaning) == meaning


@pytest.mark.parametrize("label", ["DMSO", "A;DMSO", "A+", "ras", "A B"])
def test_an_unknown_label_is_never_observational(label):
    with pytest.raises(InputError, match="row 0, column 'intervention': unknown variable"):
        targets(label)


def test_declared_controls_and_soft_targets():
    assert targets("dmso", controls=["DMSO"]) == ""
    assert targets("A;B", soft=["B"]) == "A;B (soft)"
    assert targets("A", soft=True) == "A (soft)"


def test_a_set_variable_needs_a_value():
    columns = {"A": [1, None], "B": [2, 3], "intervention": ["", "A"]}
    assert read(columns | {"value": [None, 7]})[1].values.tolist() == [[1, 2], [7, 3]]
    with pytest.raises(InputError, match="row 1: 'A' was set"):
        read(columns)


def test_fidelities_and_what_they_measure():
    columns = {"A": [1, 2, 3], "B": [4, 5, 6], "fidelity": ["", " Screen", "exact"]}
    with pytest.warns(MfcdWarning, match="left out 1 cells.*'B' in row 1"):
        samples = read(columns, fidelities=TWO)[1]
    assert samples.level.tolist() == [1, 0, 1]
    assert np.isnan(samples.values[:, 1]).tolist() == [False, True, False]
    with pytest.raises(InputError, match="'Screen' is not declared"):
        read(columns)
    with pytest.raises(InputError, match="row 2.*'exakt'; the nearest is 'exact'"):
        read(columns | {"fidelity": ["", "", "exakt"]}, fidelities=TWO)


def test_batches_ignore_case_and_spaces():
    columns = {"A": [1, 5, 3, 2], "B": [4, 5, 6, 1], "Plate": ["one", "two", "ONE ", None]}
    layout, samples = read(columns, batch="plate")
    assert layout.dataset(samples).batch.tolist() == [0, 1, 0, 2]
    with pytest.raises(InputError, match="batch column 'plat'; the nearest is 'Plate'"):
        read(columns, batch="plat")


def test_a_variable_with_the_name_of_a_label():
    columns = {"A": [1, 5], "status": [0, 1], "cost": [4, 5]}
    with pytest.warns(MfcdWarning, match="'cost' is read as a plan's label"):
        assert read(columns)[0].variables == ("A", "status")
    layout, _ = read(columns, columns={"cost": "price"})
    assert layout.variables == ("A", "status", "cost")
    assert layout.columns["status"] == "experiment_status"
    with pytest.raises(InputError, match="'cost' is the cost column.*`columns`"):
        read(columns, variables=["A", "cost"])


def test_ignored_columns():
    columns = {"A": [1, 5], "note": ["x", "y"], "B": [4, 5]}
    assert read(columns, ignore=["note"])[0].variables == ("A", "B")
    with pytest.raises(InputError, match="'notes'; the nearest is 'note'"):
        read(columns, ignore=["notes"])


def test_logarithms_need_positive_values():
    columns = {"A": [1, 5], "B": [4, 0]}
    layout, samples = read(columns, log=["A"])
    assert layout.dataset(samples).log.tolist() == [True, False]
    with pytest.raises(InputError, match="row 1, column 'B': 0 has no logarithm"):
        read(columns, log=True)
