"""Tables that could be fitted wrongly without a word, and ordinary ones that look like them."""

import numpy as np
import pandas as pd
import pytest

import mfcd
from mfcd import InputError, MfcdWarning
from mfcd.cli.fit_flags import gather
from mfcd.options import FitOptions
from mfcd.tables import read_frame, read_table

pytestmark = pytest.mark.filterwarnings("error")

NAMES = ["Raf", "Mek", "Erk", "Akt"]


def read(table, **options):
    return read_table(table, FitOptions.check(options))


@pytest.fixture
def random():
    return np.random.default_rng(5)


@pytest.fixture
def table(random):
    values = random.normal([8, 20, 900, -3], [1, 3, 80, 1], (30, 4)).round(2)
    return pd.DataFrame(values, [f"S{row}" for row in range(30)], NAMES)


@pytest.fixture
def save(tmp_path):
    def saved(content, suffix=".csv"):
        path = tmp_path / f"table{suffix}"
        if isinstance(content, str):
            path.write_text(content)
        else:
            {".csv": content.to_csv, ".xlsx": content.to_excel, ".parquet": content.to_parquet}[
                suffix
            ](path)
        return path

    return saved


@pytest.mark.parametrize("suffix", [None, ".csv", ".xlsx", ".parquet"])
@pytest.mark.parametrize("variables", [None, ["Mek", "Erk"]])
def test_summary_rows_are_refused(table, save, suffix, variables):
    for summaries in (table.agg(["mean", "std", "sem"]), table.describe()):
        both = pd.concat([table, summaries])
        with pytest.raises(InputError, match="'mean'. is not a sample"):
            read(save(both, suffix) if suffix else both, variables=variables)


def test_summary_rows_anywhere(table, save):
    means = table.agg(["mean"]).round(2)
    under_blank = table.to_csv() + "\n" + means.to_csv(header=False) + "n,30,30,30,30\n"
    groups = [each for half in (table[:15], table[15:]) for each in (half, half.agg(["mean"]))]
    for form in (save(under_blank), pd.concat([means, table]), pd.concat(groups)):
        with pytest.raises(InputError, match="'mean'. is not a sample"):
            read(form)


@pytest.mark.parametrize("summary", ["mean", "sum"])
def test_summary_rows_without_a_label(table, save, summary):
    last = table.agg([summary]).round(2).to_csv(header=False, index=False)
    with pytest.raises(InputError, match="line 33 holds the mean or the sum.*blank line"):
        read(save(table.to_csv(index=False) + "\n" + last))
    with pytest.warns(MfcdWarning, match="line 32 holds the mean or the sum"):
        assert len(read(save(table.to_csv(index=False) + last))[1]) == 31


def test_samples_that_are_named_like_summaries(table):
    named = table.rename({"S3": "SD", "S9": "Total", "S28": "Max", "S29": "SE"})
    assert len(read(named)[1]) == 30
    graded = table.reset_index(drop=True)
    graded.insert(0, "grade", ["poor", "good", "average"] * 10)
    assert len(read(graded, variables=NAMES)[1]) == len(read(graded, batch="grade")[1]) == 30


@pytest.mark.parametrize("suffix", [None, ".csv", ".xlsx", ".parquet"])
@pytest.mark.parametrize("corner", [None, "protein"])
def test_variables_in_rows(table, save, suffix, corner):
    turned = table.T.rename_axis(corner)
    source = save(turned, suffix) if suffix else turned.reset_index() if corner else turned
    with pytest.raises(InputError, match="such as 'Raf'.*transpose=True"):
        read(source)
    with pytest.raises(InputError, match="'Erk' names a row.*transpose=True"):
        read(source, variables=["Erk", "Akt"])
    layout, samples = read(source, transpose=True)
    assert list(layout.variables) == NAMES and np.array_equal(samples.values, table)
    some = read(source, transpose=True, variables=["Erk", "Akt"])[1]
    assert np.array_equal(some.values, table[["Erk", "Akt"]])


def test_labels_in_rows_and_arrays_are_turned_too(table, save):
    path = save(table.assign(intervention=["Mek"] + [""] * 29).T)
    with pytest.raises(InputError, match="'intervention' names a row"):
        read(path)
    assert np.argwhere(read(path, transpose=True)[1].hard).tolist() == [[0, 1]]
    assert np.array_equal(read(table.to_numpy().T, transpose=True)[1].values, table)


def test_rows_that_only_look_like_variables(table, random):
    assert len(read(table.T, transpose=False)[0].variables) == 30
    standardised = (table - table.mean()) / table.std()
    genes = [f"gene{number}" for number in range(100)]
    tall = pd.DataFrame(random.normal(size=(100, 8)) + random.normal(0, 5, (100, 1)), genes)
    for doubtful in (standardised.T, tall.add_prefix("sample_")):
        with pytest.warns(MfcdWarning, match="look like variables.*transpose=True"):
            read(doubtful)


@pytest.mark.parametrize("share", [0.03, 0.2])
@pytest.mark.parametrize("code", [-999, -9999, 99999, -999.9, -99])
def test_missing_codes(table, random, share, code):
    blank = np.zeros(table.shape, bool)
    blank[: round(30 * share)] = True
    blank = random.permuted(blank, axis=0)
    for coded in (table.mask(blank, code), table.mask(blank, code).astype(np.float32)):
        with pytest.raises(InputError, match=rf"holds {code} .*missing=\[{code}\]"):
            read(coded)
        assert np.array_equal(np.isnan(read(coded, missing=[code])[1].values), blank)


def test_codes_in_a_survey_and_a_way_through(random):
    answers = pd.DataFrame(random.integers(1, 6, (40, 2)), columns=["A", "B"])
    answers.loc[[3, 4, 9], "B"] = [98, 99, 99]
    with pytest.raises(InputError, match="'B' holds 99 in 2 of its cells, first in row 4"):
        read(answers)
    assert np.isnan(read(answers, missing=[98, 99])[1].values).sum() == 3
    with pytest.warns(MfcdWarning, match="holds 99"):
        assert read(answers, kinds={"B": "count"})[1].values.max() == 99


def test_codes_in_any_spelling_and_column(save):
    content = "A;B;tissue;intervention\n-999,0;N.D.;liver;?\n1,5;-9.999,0;?;\n2;3;-999;A\n4;5;lung;"
    options = {"missing": ["-999", -9999, "n.d.", "?"], "kinds": {"tissue": "categorical"}}
    layout, samples = read(save(content), **options)
    assert np.isnan(samples.values).tolist() == [[1, 1, 0], [0, 1, 1], [0, 0, 1], [0, 0, 0]]
    assert layout.labels["tissue"] == ["liver", "lung"]


def test_codes_hold_for_later_tables_but_transpose_does_not(table, save):
    layout = read(table.T, transpose=True, missing=[-999, "n.d."])[0]
    later = read_frame(save("Raf,Mek,Erk,Akt,cost\n-999,n.d.,1,2,-999\n"))
    assert np.isnan(layout.values(later, np.ones(1, bool))).tolist() == [[1, 1, 0, 0]]
    assert np.isnan(layout.numbers(later, "cost")).all()


@pytest.mark.filterwarnings("ignore::mfcd.MfcdWarning")
def test_a_study_never_takes_a_code_for_a_reading(table, tmp_path):
    coded = table.assign(Mek=table["Mek"].mask(np.arange(30) % 5 == 0, -999))
    quick = {"method_options": {"effort": 0.1}}
    with pytest.raises(InputError, match="-999.*missing"):
        mfcd.Study(coded, **quick)
    with pytest.raises(InputError, match="-999.*missing"):
        mfcd.Study(table[1:], **quick).tell(coded[:1])
    mfcd.Study(coded[1:].T, path=tmp_path / "s.mfcd", missing=-999, transpose=True, **quick)
    study = mfcd.load(tmp_path / "s.mfcd")
    study.tell(coded[:1])
    assert study.data["Mek"].isna().sum() == 6 and study.data["Mek"].min() > 0


def test_flags_add_to_the_file(tmp_path):
    (tmp_path / "c.toml").write_text("missing = -999\ntranspose = true\n")
    options = gather(tmp_path / "c.toml", missing=["n.d."])
    assert (options["missing"], options["transpose"]) == ([-999, "n.d."], True)
    assert gather(tmp_path / "c.toml", transpose=False)["transpose"] is False


def test_row_names_are_passed_over_with_a_warning(table, save):
    with pytest.warns(MfcdWarning, match="'mouse', which names the rows"):
        layout, samples = read(save(table.rename_axis("mouse")))
    assert list(layout.variables) == NAMES and np.array_equal(samples.values, table)
    assert list(read(save(table.rename_axis("mouse")), ignore=["mouse"])[0].variables) == NAMES


@pytest.mark.parametrize("form", ["{} mg", "<{}", "{}%", "${}"])
def test_numbers_with_units_are_not_row_names(table, form):
    with pytest.raises(InputError, match="'Erk' holds text"):
        read(table.assign(Erk=table["Erk"].map(form.format))[["Erk", "Raf", "Mek"]])


def test_true_and_false_are_a_binary_variable(table, save):
    layout, samples = read(save(table.assign(high=table["Raf"] > 8)))
    assert layout.domain(samples, 4).kind == "binary"
    assert np.array_equal(samples.values[:, 4], table["Raf"] > 8)


def test_long_tables_are_to_be_pivoted(table, save):
    named = table.reset_index(names="mouse")
    for long in (
        table.melt(),
        named.melt("mouse"),
        named.assign(mouse=range(30), day=[1, 2] * 15).melt(["mouse", "day"], None, "gene", "x"),
    ):
        with pytest.raises(InputError, match="long form.*pivot"):
            read(save(long.to_csv(index=False)))
    with pytest.raises(InputError, match="'plate' holds text.*--batch"):
        read(table.assign(plate=["x", "y"] * 15))


ORDINARY = {
    "counts": lambda r, shape: r.poisson(r.lognormal(1, 2, shape[1]), shape),
    "sparse counts": lambda r, shape: r.negative_binomial(0.2, 0.05, shape),
    "Likert": lambda r, shape: r.integers(1, 6, shape),
    "signs": lambda r, shape: r.integers(-1, 2, shape),
    "percentages": lambda r, shape: r.normal(85, 12, shape).clip(0, 99).round(),
    "floors": lambda r, shape: r.normal(0, 1, shape).clip(0),
    "knockouts": lambda r, shape: r.normal(500, 5, shape) * (r.random(shape) > 0.1),
    "three decimals": lambda r, shape: r.uniform(1, 900, shape).round(3),
    "a common factor": lambda r, shape: r.normal(size=shape) + r.normal(0, 3, (shape[0], 1)),
}


@pytest.mark.parametrize("kind", ORDINARY)
def test_ordinary_data_are_read_without_a_word(kind, random, save):
    for shape, stem in (((12, 12), "AACG-"), ((80, 2), "x"), ((8, 30), "mouse")):
        values = ORDINARY[kind](random, shape)
        frame = pd.DataFrame(values).add_prefix("g").add_prefix(stem, axis=0)
        lines = frame.to_csv(sep=";").splitlines()
        path = save("\n".join([*lines[:-3], "", *lines[-3:]]))
        assert np.array_equal(read(path)[1].values, values)


@pytest.mark.parametrize("dose", [-5, -99, 999])
def test_a_dose_that_repeats_is_no_code(table, dose):
    table.iloc[:6, 0] = dose
    assert (read(table.assign(intervention=["Raf"] * 6 + [""] * 24))[1].values == dose).sum() == 6


def test_targets_joined_by_underscores(table):
    table.columns = ["A", "B", "HLA_A", "A_B"]
    labels = ["A_B", "B_A", "B_HLA_A", "B_ctrl"]
    hard = read(table[:4].assign(intervention=labels))[1].hard
    assert hard.tolist() == [[0, 0, 0, 1], [1, 1, 0, 0], [0, 1, 1, 0], [0, 1, 0, 0]]
    for label, cause in (("A_B_HLA_A", "two ways"), ("B_2", "unknown variable 'B_2'")):
        with pytest.raises(InputError, match=cause):
            read(table.assign(intervention=label))


@pytest.mark.parametrize("mark", [" ", "\u00a0", "\u2009", "\u202f", "'", "\u2019"])
@pytest.mark.parametrize("name", ["Raf", "Erk"])
def test_spaces_and_apostrophes_between_thousands(table, save, mark, name):
    table[name] = (table[name] * 1234.567).round(2)
    written = table.assign(**{name: [f"{x:,.2f}".replace(",", mark) for x in table[name]]})
    layout, samples = read(save(written.to_csv(index=False)))
    assert list(layout.variables) == NAMES and np.array_equal(samples.values, table)


@pytest.mark.parametrize(
    "form",
    ["{}%", "{} mg", "{} mg/m2", "{}mg/100mL", "{} micrograms per litre", "{}±0.2", "{}×10³"]
    + ["USD {}", "pH {}", "$ {}", "({})"],
)
def test_a_column_with_a_unit_is_to_lose_it(table, form):
    with pytest.raises(InputError, match="column 'Erk' .* remove the unit"):
        read(table.assign(Erk=table["Erk"].map(form.format)))


@pytest.mark.parametrize(
    "form",
    ["Sample {}", "P-{:03}", "{}_liver", "2025-01-{:02}", "2025-01-03 10:{:02}:00.5", "{}f3a9"],
)
def test_names_with_digits_are_still_names(table, form):
    with pytest.warns(MfcdWarning, match="'sample', which names the rows"):
        layout, _ = read(table.assign(sample=[form.format(row + 1) for row in range(30)]))
    assert list(layout.variables) == NAMES


@pytest.mark.parametrize(
    "label",
    ["CV%", "%CV", "CV (%)", "% RSD", "Coefficient of variation", "S.D.", "S.E.M.", "Variance"]
    + ["Geometric mean", "Mean +/- SD", "IQR", "95% CI", "Mittelwert", "Écart-type", "合計"],
)
def test_the_usual_labels_of_summaries(table, label):
    table.loc[label] = [1, 2, 3, 4]
    with pytest.raises(InputError, match="is not a sample"):
        read(table)


@pytest.mark.parametrize("label", ["Min", "Max", "SEM", "Var", "Count"])
def test_a_label_that_could_be_a_name_is_a_summary_if_its_numbers_are(table, label):
    summary = table.agg([label.lower()]).round(3).set_axis([label])
    with pytest.raises(InputError, match="is not a sample"):
        read(pd.concat([table, summary]))
    assert len(read(table.rename({"S29": label}))[1]) == 30


def test_points_that_may_stand_between_thousands_among_semicolons(save):
    text = "Raf;Mek\n1.556;11.557\n1.628;9.993\n1.555;10.043\n1.701;12.100\n"
    with pytest.warns(MfcdWarning, match=r"'1.556' \(line 2, column 'Raf'\).* thousands"):
        assert read(save(text))[1].values[0, 0] == 1.556
    for old, new in [(";", ","), (".", ","), ("9.993", "0.993"), ("9.993", "9.9930")]:
        assert read(save(text.replace(old, new)))[1].values[0, 0] == 1.556
