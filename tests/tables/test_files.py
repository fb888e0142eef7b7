"""Files as people save them: each gives the clean file's samples, or a message on the cause."""

import io
import tracemalloc
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mfcd import InputError, MfcdWarning
from mfcd.options import FitOptions
from mfcd.tables import (
    annotated,
    as_csv,
    delimited,
    limits,
    read_frame,
    read_table,
    to_text,
    write_table,
)

pytestmark = pytest.mark.filterwarnings("error")

CLEAN = """\
A,flow rate,µ,intervention
0.126,-2491.82,3849,
-0.132,1.5,12,
2.5,0.001,1982,A
1e-05,31.25,7,A;µ
"""
VALUES = [[0.126, -2491.82, 3849], [-0.132, 1.5, 12], [2.5, 0.001, 1982], [1e-5, 31.25, 7]]
HARD = [[0, 0, 0], [0, 0, 0], [1, 0, 0], [1, 0, 1]]
GERMAN = CLEAN.replace("A;µ", "A+µ").replace(",", ";").replace(".", ",")
LINES = CLEAN.splitlines()


def read(table, **options):
    return read_table(table, FitOptions.check(options))


def assert_clean(table, **options):
    layout, samples = read(table, **options)
    assert layout.variables == ("A", "flow rate", "µ")
    assert samples.values.tolist() == VALUES
    assert samples.hard.tolist() == HARD


def clean_frame():
    return pd.read_csv(io.StringIO(CLEAN))


def saved(tmp_path, content, name="data.csv"):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def as_r_writes(separator):
    """write.table quotes all text, and has no name above the row names."""
    rows = [['"A"', '"flow rate"', '"µ"', '"intervention"']]
    for number, line in enumerate(LINES[1:], 1):
        *cells, label = line.split(",")
        rows.append([f'"{number}"', *cells, f'"{label}"' if label else "NA"])
    return "".join(separator.join(row) + "\n" for row in rows)


SAME = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": GERMAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "R with spaces": as_r_writes(" "),
    "R with tabs": as_r_writes("\t"),
    "R under a title": "Plate 7\n\n" + as_r_writes("\t"),
    "R with decimal commas": as_r_writes(" ").replace(".", ","),
    "R without quotes": as_r_writes("\t").replace('"', ""),
    "R with blanks for NA": as_r_writes(" ").replace("NA", ""),
    "spaces and blank cells": clean_frame().to_csv(sep=" ", index=False),
    "header as a comment": "# exported\n# " + CLEAN,
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "title": "Plate 7, second run\n\n" + CLEAN,
    "title and notes, padded": "Plate 7;;;\nOperator:;17;;\n;;;\n" + GERMAN,
    "sep line": "sep=;\n" + GERMAN,
    "groups above the header": "Signals,,,Labels\n" + CLEAN,
    "comments": "# exported, by, the, reader\n" + CLEAN + "# end\n",
    "empty rows": "\n".join([*LINES[:2], "", ",,,", "  ", *LINES[2:], "", ",,,"]),
    "stray spaces": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "separator after each row": CLEAN.replace("\n", ",\n"),
    "separator after the data only": "\n".join([LINES[0], *(f"{line}," for line in LINES[1:])]),
    "letter case": CLEAN.replace("intervention", "Intervention").replace(",A\n", ",a\n"),
    "unnamed index": clean_frame().to_csv(),
    "row names": clean_frame().set_axis(list("wxyz")).to_csv(),
    "index saved twice": pd.read_csv(io.StringIO(clean_frame().to_csv())).to_csv(),
    "everything quoted": clean_frame().to_csv(index=False, quoting=1),
    "minus sign": CLEAN.replace("-2491", "\N{MINUS SIGN}2491"),
    "thousands": CLEAN.replace("-2491.82", '"-2,491.82"').replace("3849", '"3,849"'),
    "thousands with points": GERMAN.replace("-2491", "-2.491").replace("3849", "3.849"),
    "thousands with spaces": GERMAN.replace("-2491", "-2\xa0491").replace("3849", "3 849"),
}
REFUSED = {
    "utf-16 without its mark": (CLEAN.encode("utf-16-le"), "not a text table"),
    "numpy without a header": ("1.5 2.5\n3.5 4.5\n", "line 1 holds numbers.*add one"),
    "a name too few": ("A,B\n0.5,1,2\n1.5,3,4\n", "line 2 holds numbers"),
    "thousands with points": ("A;B\n640;3\n2.300;4\n915;5\n", "'2.300'.*thousands separator"),
    "thousands with commas": ("A;B\n640;3\n2,300;4\n915;5\n", "'2,300'.*thousands separator"),
    "empty": ("", "no table"),
    "header only": (LINES[0], "no rows"),
    "no header": ("\n".join(LINES[1:]), "line 1 holds numbers"),
    "blank name": (CLEAN.replace("flow rate", ""), "column 2 has data but no name"),
    "blank first name": (CLEAN[1:], "column 1 has data but no name"),
    "same name twice": (CLEAN.replace("flow rate", "A "), "two columns are called 'A'"),
    "short row": (CLEAN.replace("-0.132,", ""), "line 3 has 3 cells"),
    "long row": (CLEAN.replace("1.5", "1,5"), "line 3 has 5 cells"),
    "remark in a cell": ("T\n\n" + CLEAN.replace("31.25", "<0.1"), "line 7, column 'flow rate'"),
    "line after blanks": (CLEAN.replace("\n1e-05", "\n \n\nx"), "line 7, column 'A': 'x'"),
    "units row": ("\n".join([LINES[0], "mg,ml/s,1,", *LINES[1:]]), "line 2, column 'A': 'mg'"),
    "infinity": (CLEAN.replace("31.25", "inf"), "line 5, column 'flow rate'.*infinite"),
    "totals": (clean_frame().to_csv() + "Total,1,2,3,\n", "line 6 .'Total'. is not a sample"),
    "mixed marks": (GERMAN.replace("3849", "3.849"), "has a comma.*'3.849'.*has a point"),
    "thousands or decimals": ('A,B\n"1,234",5\n7,8\n', "'1,234'.*comma or a thousands"),
    "text column": ("A,B,plate\n1,2,x\n3,4,y\n", "'plate' holds text.*--batch.*--ignore"),
    "open quote": (CLEAN.replace("1.5", '"1.5'), "line 3"),
    "one column": ("A\n1.5\n2.5\n", "at least 2 variables"),
}


@pytest.mark.parametrize("name", SAME)
def test_text_file_gives_the_clean_result(tmp_path, name):
    assert_clean(saved(tmp_path, SAME[name]))


@pytest.mark.parametrize("name", REFUSED)
def test_text_file_is_refused_with_the_cause(tmp_path, name):
    content, cause = REFUSED[name]
    with pytest.raises(InputError, match=cause):
        read(saved(tmp_path, content))


def test_tabs_with_both_kinds_of_quote_in_a_cell(tmp_path):
    text = 'id\tnote\tA\n1\tx; y\t0.5\n2\t"a ""b"" c\'d; e ""f"" g\'h"\t1.5\n'
    frame = read_frame(saved(tmp_path, text, "data.tsv"))
    assert list(frame["note"]) == ["x; y", 'a "b" c\'d; e "f" g\'h']


def test_a_file_longer_than_a_chunk(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_CHUNK", 1000)
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 3)), columns=["µ", "B", "C"])
    frame.to_csv(tmp_path / "long.csv", index=False)
    assert np.array_equal(read(tmp_path / "long.csv")[1].values, frame.to_numpy())


@pytest.mark.parametrize("name", ["t.csv.gz", "T.CSV.GZ", "t.csv.bz2", "t.xz", "t[1].csv.zip"])
def test_compressed_text(tmp_path, name):
    clean_frame().to_csv(tmp_path / name, index=False)
    assert_clean(tmp_path / name)
    with pytest.raises(InputError, match="damaged"):
        read(saved(tmp_path, (tmp_path / name).read_bytes()[:-30], name))


def test_zstandard(tmp_path):
    packed = pa.compress(CLEAN.encode(), "zstd", asbytes=True)
    assert_clean(saved(tmp_path, packed, "t.csv.zst"))
    with pytest.raises(InputError, match="damaged"):
        read(saved(tmp_path, packed[:-5], "t.csv.zst"))


def test_an_archive_must_hold_one_table(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("monday.csv", CLEAN)
        archive.writestr("__MACOSX/._monday.csv", b"\0")
    assert_clean(tmp_path / "t.zip")
    with zipfile.ZipFile(tmp_path / "t.zip", "a") as archive:
        archive.writestr("tuesday.csv", CLEAN)
    with pytest.raises(InputError, match="2 files.*tuesday.csv"):
        read(tmp_path / "t.zip")


@pytest.mark.parametrize(
    "form", [{}, {"delimiter": ","}, {"delimiter": "\t"}, {"fmt": "%12.5f"}, {"fmt": "%-12.5f"}]
)
def test_numpy_text(tmp_path, form):
    header = "a title\n" + form.get("delimiter", " ").join("ABC")
    np.savetxt(tmp_path / "t.txt", VALUES, header=header, footer="the end", **form)
    layout, samples = read(tmp_path / "t.txt")
    assert (layout.variables, samples.values.tolist()) == (("A", "B", "C"), VALUES)


@pytest.mark.parametrize(
    "content, first",
    [
        ("A,B\n1.020,2.500\n3.125,4.750\n", [1.02, 3.125]),
        ("A;B\n0;2\n1.020;4\n5;7\n", [0, 1.02, 5]),  # a knockout and a dose
        ("A;B\n500;0.250\n1.020;4\n", [500, 1.02]),
        ("A;B\n500;2\n312.125;4\n", [500, 312.125]),
        ("A;B\n850;2\n1.0200;4\n1.310;5\n", [850, 1.02, 1.31]),  # as the refusal advises
    ],
)
def test_three_decimals_are_not_thousands(tmp_path, content, first):
    assert read(saved(tmp_path, content))[1].values[:, 0].tolist() == first


def test_polars_frames():
    polars = pytest.importorskip("polars")
    frame = polars.read_csv(CLEAN.encode())
    assert_clean(frame)
    assert_clean(frame.lazy())


def test_missing_cells_in_any_spelling(tmp_path):
    values = read(saved(tmp_path, "A,B\n1,NA\nn/a,2\n3, \nNaN,4\n#DIV/0!,5\n"))[1].values
    assert np.isnan(values).tolist() == [[0, 1], [1, 0], [0, 1], [1, 0], [1, 0]]


def test_named_index_is_left_out_with_a_warning():
    frame = pd.concat([clean_frame()] * 2, ignore_index=True).reset_index().drop(3)
    with pytest.warns(MfcdWarning, match="'index', which numbers the rows"):
        assert read(frame)[0].variables == ("A", "flow rate", "µ")
    assert read(frame, variables=["index", "A", "µ"])[0].variables == ("index", "A", "µ")


def test_rows_pasted_twice_are_pointed_out_but_equal_counts_are_not():
    random = np.random.default_rng(0)
    fine = pd.DataFrame(random.normal(size=(50, 3)).round(3), columns=list("ABC"))
    with pytest.warns(MfcdWarning, match="repeats 10 of its rows exactly, first in row 50"):
        assert len(read(pd.concat([fine, fine[:10]], ignore_index=True))[1]) == 60
    assert len(read(random.poisson(3, (500, 3)))[1]) == 500


def test_fidelities_listed_dearest_first_are_pointed_out():
    fidelities = [{"name": "exact", "cost": 8}, {"name": "screen", "cost": 2}]
    with pytest.warns(MfcdWarning, match="'screen', is taken for the real system"):
        assert_clean(clean_frame(), fidelities=fidelities)


def test_workbook_with_notes_title_offset_and_numbers_as_text(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on run", 3])
    sheet = book.create_sheet("data")
    rows = clean_frame().fillna({"intervention": ""}).to_numpy().tolist()
    rows[1][1] = "1,5"
    for row in [["Plate 7"], [], LINES[0].split(","), *rows[:2], [], *rows[2:]]:
        sheet.append([None, *row])
    book.save(tmp_path / "data.XLSX")
    assert_clean(tmp_path / "data.XLSX")


def test_second_sheet_of_data_is_not_dropped_silently(tmp_path):
    with pd.ExcelWriter(tmp_path / "data.xlsx") as book:
        clean_frame().to_excel(book, sheet_name="Monday")
        clean_frame().to_excel(book, sheet_name="Tuesday")
    with pytest.warns(MfcdWarning, match="'Monday' only, not 'Tuesday'"):
        assert_clean(tmp_path / "data.xlsx")


def test_parquet_with_an_index_and_categories(tmp_path):
    frame = clean_frame().set_axis(list("wxyz")).astype({"intervention": "category"})
    frame.to_parquet(tmp_path / "data.parquet")
    assert_clean(tmp_path / "data.parquet")


@pytest.mark.parametrize("name", ["x.xlsx", "x.parquet", "x.csv", "x.csv.gz", "x.h5ad"])
def test_broken_and_missing_files(tmp_path, name):
    with pytest.raises(InputError, match="No such file"):
        read(tmp_path / name)
    with pytest.raises(InputError, match=name):
        read(saved(tmp_path, np.random.default_rng(0).bytes(500), name))


def test_array_with_a_mask():
    layout, samples = read_table(
        np.array(VALUES), FitOptions.check({"variables": ["A", "flow rate", "µ"]}), np.array(HARD)
    )
    assert layout.variables == ("A", "flow rate", "µ")
    assert (samples.values.tolist(), samples.hard.tolist()) == (VALUES, HARD)
    with pytest.raises(InputError, match=r"intervened must have the shape \(4, 3\)"):
        read_table(np.array(VALUES), FitOptions(), np.array(HARD).T)
    with pytest.raises(InputError, match="a column per variable"):
        read(np.array(VALUES), variables=["A", "B"])


def test_anndata_sparse_in_memory_and_on_disk(tmp_path):
    anndata = pytest.importorskip("anndata")
    from scipy.sparse import csr_matrix

    obs = pd.DataFrame({"guide": ["ctrl", "ctrl", "A", "A+µ"], "umis": range(4)}, list("wxyz"))
    names = pd.DataFrame(index=["A", "flow rate", "µ"])
    data = anndata.AnnData(csr_matrix(VALUES), obs, names)
    data.write_h5ad(tmp_path / "cells.h5ad")
    for table in (data, tmp_path / "cells.h5ad"):
        assert_clean(table, columns={"intervention": "guide"})
    with pytest.warns(MfcdWarning, match="obs..guide.. holds names of variables"):
        read(data)


@pytest.mark.parametrize("form", ["csr", "csc", "dense"])
def test_some_genes_of_an_h5ad_are_read_without_the_rest(tmp_path, monkeypatch, form):
    anndata = pytest.importorskip("anndata")
    from scipy.sparse import csr_matrix

    monkeypatch.setattr(annotated, "_BLOCK", 100_000)
    counts = np.random.default_rng(0).poisson(1, (2000, 1500)).astype(float)
    matrix = counts if form == "dense" else csr_matrix(counts).asformat(form)
    obs = pd.DataFrame({"perturbation": ["control", "7_900"] * 1000}, map(str, range(2000)))
    data = anndata.AnnData(matrix, obs, layers={"counts": matrix})
    data.write_h5ad(tmp_path / "cells.h5ad")
    tracemalloc.start()
    options = {"variables": ["900", "7", "31"], "columns": {"intervention": "perturbation"}}
    samples = read(tmp_path / "cells.h5ad", **options)[1]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(samples.values, counts[:, [7, 31, 900]])
    assert samples.hard[:2].tolist() == [[0, 0, 0], [1, 0, 1]]
    assert peak < counts.nbytes / 4


def test_an_hdf5_file_that_is_no_anndata(tmp_path):
    pytest.importorskip("anndata")
    import h5py

    with h5py.File(tmp_path / "t.h5ad", "w") as file:
        file["X"] = np.eye(3)
    with pytest.raises(InputError, match="no AnnData: it has no 'obs'"):
        read(tmp_path / "t.h5ad")


def test_some_variables_of_a_table_beyond_the_limit(tmp_path):
    wide = pd.DataFrame(np.arange(6000).reshape(2, 3000) / 2).add_prefix("g")
    wide.to_csv(tmp_path / "wide.csv", index=False)
    for table in (wide, tmp_path / "wide.csv"):
        with pytest.raises(InputError, match="limit is 2000 variables"):
            read(table)
        assert read(table, variables=["g9", "g2"])[1].values.tolist() == [[1, 4.5], [1501, 1504.5]]


def test_too_many_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 100)
    with pytest.raises(InputError, match="limit is 100 rows"):
        read(saved(tmp_path, "A,B\n" + "1.5,2\n" * 200))


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.xlsx", "t.parquet"])
def test_too_many_cells_are_refused_before_they_are_parsed(tmp_path, monkeypatch, name):
    frame = pd.DataFrame(np.full((400, 5), 1.5)).add_prefix("g")
    if name.startswith("t.csv"):
        frame.to_csv(tmp_path / name, index=False)
    else:
        write_table(frame, tmp_path / name)
    monkeypatch.setattr(limits, "MAX_CELLS", 1000)
    monkeypatch.setattr(delimited, "_CHUNK", 2000)
    for parser in ("delimited._read_text", "workbooks.CalamineWorkbook"):
        monkeypatch.setattr(f"mfcd.tables.{parser}", None)
    monkeypatch.setattr("pyarrow.parquet.ParquetFile.read", None)
    with pytest.raises(InputError, match="the limit is .*cells"):
        read(tmp_path / name)


def test_a_line_without_end_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_CHUNK", 1000)
    for content in ("A," * 2000, "A,B\n1,2\n" + "3," * 2000):
        with pytest.raises(InputError, match="a line is longer than the limit"):
            read(saved(tmp_path, content))


def test_a_stray_cell_far_from_the_table_is_refused(tmp_path):
    book = openpyxl.Workbook()
    for row in [["A", "B"], [1, 2], [3, 5]]:
        book.active.append(row)
    book.active["XFD1000000"].number_format = "0.0"  # a format alone takes no memory
    book.save(tmp_path / "t.xlsx")
    assert len(read(tmp_path / "t.xlsx")[1]) == 2
    book.active["XFD1000000"] = 1
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="spans 1,000,000 rows and 16,384 columns"):
        read(tmp_path / "t.xlsx")


NAMES = ["=1+1", "<script>", "-x", "@home", "+", "NA", "17", 'a "b", c', "p44/42", "µ"]


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".parquet"])
def test_names_survive_writing_and_reading(tmp_path, suffix):
    frame = pd.DataFrame(np.eye(len(NAMES)) - 0.25, columns=NAMES).assign(intervention=NAMES)
    write_table(frame, tmp_path / f"t{suffix}")
    layout, samples = read(tmp_path / f"t{suffix}")
    assert list(layout.variables) == NAMES
    assert np.array_equal(samples.hard, np.eye(len(NAMES)))
    assert np.array_equal(samples.values, frame[NAMES])


def test_names_are_not_formulas_in_a_spreadsheet(tmp_path):
    frame = pd.DataFrame({"=1+1": [-1.5], "label": ["@SUM(A1)"]})
    assert as_csv(frame) == "'=1+1,label\n-1.5,'@SUM(A1)\n"
    write_table(frame, tmp_path / "t.xlsx")
    cell = openpyxl.load_workbook(tmp_path / "t.xlsx").active["A1"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")


# Without those that may pass for a code such as -999.
READINGS = st.floats(-1e6, 1e6).map(lambda x: round(x, 3)).filter(lambda x: "99" not in str(x))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    rows=st.lists(st.tuples(*[READINGS] * 3), min_size=1, max_size=8),
    dialect=st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", "."), ("|", ".")]),
    label=st.sampled_from(["", "A;B", "A,B", "it's"]),
    title=st.sampled_from(["", "Run 5\n", "Run 5, plate 2; day 3\n\n"]),
)
def test_any_dialect_reads_back(tmp_path_factory, rows, dialect, label, title):
    frame = pd.DataFrame(rows, columns=["A", "B", "C"]).assign(note=label)
    content = title + frame.to_csv(sep=dialect[0], decimal=dialect[1], index=False)
    path = saved(tmp_path_factory.getbasetemp(), content)
    assert np.array_equal(read(path, variables=["A", "B", "C"])[1].values, rows)
    assert set(to_text(read_frame(path)["note"])) == {label}
