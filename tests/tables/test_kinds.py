"""Kinds of variable, as tables declare, imply and break them."""

import numpy as np
import pandas as pd
import pytest

import mfcd
from mfcd.options import FitOptions, read_config
from mfcd.tables import read_table, write_table

pytestmark = pytest.mark.filterwarnings("error::mfcd.MfcdWarning")

STAGES = ["none", "mild", "severe"]
KINDS = {"smoker": "binary", "stage": STAGES, "tissue": "categorical", "cells": "count"}


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "smoker": random.choice(["no", "yes"], 60),
            "stage": random.choice(STAGES, 60),
            "tissue": random.choice(["gut", "µ-glia", "-/-", "skin, dry"], 60),
            "cells": random.poisson(30, 60),
            "mass": random.normal(size=60).round(4),
        }
    )


def read(table, **options):
    layout, samples = read_table(table, FitOptions.check(options))
    return layout.dataset(samples)


def written(data, name):
    at = data.variables.index(name)
    return [None if np.isnan(v) else data.domains[at].decode(v) for v in data.values[:, at]]


def kinds(data):
    return [each.kind for each in data.domains]


def changed(table, name, cell):
    table = table.astype({name: object})
    table.loc[7, name] = cell
    return table


@pytest.mark.parametrize("suffix", [None, ".csv", ".tsv", ".xlsx", ".parquet"])
def test_labels_are_read_from_every_kind_of_file(table, tmp_path, suffix):
    source = table
    if suffix:
        write_table(table, source := tmp_path / f"table{suffix}")
    data = read(source, kinds=KINDS)
    assert kinds(data) == ["binary", "ordinal", "categorical", "count", "continuous"]
    assert data.domains[1].labels == tuple(STAGES)
    for name in table:
        assert written(data, name) == table[name].tolist()


def test_the_order_of_rows_does_not_change_the_codes(table):
    assert read(table[::-1], kinds=KINDS).domains == read(table, kinds=KINDS).domains


def test_numbers_and_truth_values_have_their_kinds_inferred(table):
    numbers = table.assign(smoker=table.smoker == "yes", stage=table.stage.map(STAGES.index))
    data = read(numbers, ignore=["tissue"])
    assert kinds(data) == ["binary", "ordinal", "count", "continuous"]


def test_values_that_were_set_do_not_count_for_the_inferred_kind(table):
    table = table.assign(smoker=1.0 * (table.smoker == "yes"), intervention="")
    table.loc[0, ["smoker", "intervention"]] = 0.5, "smoker"
    assert read(table, ignore=["stage", "tissue"]).domains[0].levels == (0, 1)


@pytest.mark.parametrize("words", [("FALSE", "TRUE"), ("False", "True"), ("false", "1")])
def test_true_and_false_in_a_file_are_binary(table, tmp_path, words):
    flags = (table.smoker == "yes").to_numpy()
    table[["mass"]].assign(on=np.take(words, flags)).to_csv(tmp_path / "t.csv", index=False)
    data = read(tmp_path / "t.csv")
    assert (kinds(data)[1], written(data, "on")) == ("binary", flags.tolist())


def test_a_slip_among_true_and_false_is_named(table):
    table = changed(table[["mass"]].assign(on=["TRUE", "FALSE"] * 30), "on", "TURE")
    with pytest.raises(mfcd.InputError, match=r"'TURE' \(row 7, column 'on'\) is neither"):
        read(table)


def test_a_pandas_categorical_declares_itself(table):
    table = table.astype({"smoker": "category", "tissue": "category"})
    data = read(table.assign(stage=pd.Categorical(table.stage, STAGES, ordered=True)))
    assert kinds(data)[:3] == ["categorical", "ordinal", "categorical"]
    assert data.domains[1].labels == tuple(STAGES)


def test_the_bins_of_pandas_cut_are_ordered_labels(table):
    data = read(table[["mass"]].assign(band=pd.cut(table.cells, [0, 25, 30, 100])))
    assert (kinds(data)[1], data.domains[1].labels) == (
        "ordinal",
        ("(0, 25]", "(25, 30]", "(30, 100]"),
    )


def test_a_pandas_categorical_of_numbers_stays_numbers(table):
    table = table[["mass"]].assign(site=pd.Categorical([10, 20, 30] * 20))
    with pytest.warns(mfcd.MfcdWarning, match="'site' .* declare it categorical"):
        assert kinds(read(table))[1] == "ordinal"
    assert read(table, kinds={"site": "categorical"}).domains[1].levels == (10, 20, 30)


def test_one_word_declares_every_column(table):
    data = read(table[["smoker", "stage", "tissue"]], kinds="categorical")
    assert kinds(data) == ["categorical"] * 3


def test_a_table_of_text_alone_is_found_below_a_title(table, tmp_path):
    labels = table[["smoker", "stage", "tissue"]]
    (tmp_path / "t.csv").write_text("Survey of 2024\n\n" + labels.to_csv(index=False), "utf-8")
    data = read(tmp_path / "t.csv", kinds="categorical")
    assert written(data, "tissue") == labels.tissue.tolist()


def test_kinds_are_a_key_of_the_configuration_file(table, tmp_path):
    (tmp_path / "c.toml").write_text(
        '[kinds]\nsmoker = "binary"\nstage = ["none", "mild", "severe"]\n'
        'tissue = "categorical"\ncells = "count"\n'
    )
    assert read_config(tmp_path / "c.toml")["kinds"] == KINDS


@pytest.mark.parametrize("blank", [None, "", "NA", " n/a "])
def test_a_blank_label_is_not_measured(table, blank):
    data = read(changed(table, "tissue", blank), kinds=KINDS)
    assert written(data, "tissue")[7] is None
    assert len(data.domains[2].labels) == 4


def test_none_is_a_category_beside_numbers(table):
    data = read(
        table[["mass"]].assign(diet=["none", "5", "10"] * 20), kinds={"diet": "categorical"}
    )
    assert written(data, "diet") == ["none", "5", "10"] * 20


def test_a_label_that_was_set_may_stand_under_value(table):
    table = changed(table, "tissue", None).assign(intervention="", value=None)
    table.loc[7, ["intervention", "value"]] = "tissue", "bone"
    data = read(table, kinds=KINDS)
    assert (written(data, "tissue")[7], data.hard[7, 2]) == ("bone", True)


def test_two_spellings_of_a_label_are_pointed_out(table):
    with pytest.warns(mfcd.MfcdWarning, match="'Gut' and 'gut' count as two"):
        read(changed(table, "tissue", "Gut"), kinds=KINDS)


def test_a_category_may_be_called_average_but_a_row_of_totals_is_none(table):
    table = table[["mass"]].assign(size=["small", "average"] * 30)[["size", "mass"]]
    assert len(read(table, kinds={"size": "categorical"}).values) == 60
    table.loc[60] = "Total", table.mass.sum()
    with pytest.raises(mfcd.InputError, match="'Total'.* is not a sample"):
        read(table, kinds={"size": "categorical"})


@pytest.mark.parametrize(
    ("name", "cell", "reason"),
    [
        ("smoker", "yse", "'yse' is a third value .* 'no' and 'yes'"),
        ("stage", "sever", "unknown label 'sever'; the nearest is 'severe'"),
        ("cells", 2.5, "'2.5' is not a count"),
        ("cells", -1, "'-1' is not a count"),
        ("cells", "many", "'many' is not a number"),
        ("mass", "0.3x", "'0.3x' is not a number"),
    ],
)
def test_a_cell_that_its_kind_cannot_hold_is_named(table, tmp_path, name, cell, reason):
    table = changed(table, name, cell)
    with pytest.raises(mfcd.InputError, match=f"row 7, column '{name}': {reason}"):
        read(table, kinds=KINDS)
    table.to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(mfcd.InputError, match=f"line 9, column '{name}': {reason}"):
        read(tmp_path / "t.csv", kinds=KINDS)


@pytest.mark.parametrize("cell", [2, "l"])
def test_a_slip_in_a_binary_column_of_numbers_is_named(table, cell):
    table = changed(table[["mass"]].assign(on=[0, 1] * 30), "on", cell)
    with pytest.raises(mfcd.InputError, match=f"row 7, column 'on': '{cell}' is a third value"):
        read(table, kinds={"on": "binary"})


@pytest.mark.parametrize("declared", [{"patient": "categorical"}, {}])
def test_a_column_with_too_many_categories_is_named(table, declared):
    table = table[["mass"]].assign(patient=pd.Categorical([f"P{n}" for n in range(60)]))
    with pytest.raises(mfcd.InputError, match="'patient': .* 60 different values.* 32 categories"):
        read(table, kinds=declared)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(kinds={}), "column 'smoker' holds text.*kinds"),
        (dict(kinds=KINDS | {"stage": "ordinal"}), "'stage' is declared ordinal.* no known order"),
        (dict(kinds=KINDS | {"mas": "count"}), "'mas'; the nearest is 'mass'"),
        (dict(kinds=KINDS | {"mass": "contnuous"}), "'contnuous'; the nearest is 'continuous'"),
        (dict(kinds=KINDS | {"mass": None}), "kind of 'mass'"),
        (dict(kinds=KINDS | {"stage": ["mild", "mild"]}), "'stage' needs two or more"),
        (dict(kinds=KINDS | {"cells": [1, 2]}), "declare 'cells' ordinal"),
        (dict(kinds="nominal"), "unknown kind 'nominal'"),
        (dict(kinds=["binary"]), "kinds.* should be a kind"),
        (dict(kinds=KINDS, log=["tissue"]), "'tissue' is categorical, so it has no logarithm"),
    ],
)
def test_a_bad_declaration_is_named(table, options, message):
    with pytest.raises(mfcd.InputError, match=message):
        read(table, **options)


def test_logarithms_of_everything_pass_over_discrete_variables(table):
    table = table.assign(mass=np.exp(table.mass), on=[False, True] * 30)
    assert read(table, kinds=KINDS, log=True).log.tolist() == [0, 0, 0, 0, 1, 0]
