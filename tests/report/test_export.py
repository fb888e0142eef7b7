import io

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import mfcd
from mfcd.tables import read_frame


def spreadsheet_safe(name):
    return f"'{name}" if name.startswith("=") else name


def test_the_edge_list_is_the_graph_and_names_what_it_omits(run, study_path):
    status, out, err = run("export", study_path)
    edges = pd.read_csv(io.StringIO(out), keep_default_na=False)
    seen = nx.from_pandas_edgelist(edges, edge_attr=True, create_using=nx.DiGraph)
    graph = nx.relabel_nodes(mfcd.load(study_path).posterior.graph(), spreadsheet_safe)
    assert status == 0 and len(edges) >= 11
    assert nx.get_edge_attributes(seen, "probability") == pytest.approx(
        nx.get_edge_attributes(graph, "probability")
    )
    assert "'alone'" in err


def test_pgmpy_builds_a_dag_from_the_edge_list(run, study_path, tmp_path):
    run("export", study_path, "-o", tmp_path / "edges.parquet")
    edges = pd.read_parquet(tmp_path / "edges.parquet")[["source", "target"]]
    dag = pytest.importorskip("pgmpy.base").DAG(list(edges.itertuples(index=False, name=None)))
    assert set(dag.edges) == set(mfcd.load(study_path).posterior.graph().edges)


def test_the_matrix_is_labelled_with_causes_in_rows(run, study_path):
    _, out, _ = run("export", study_path, "--format", "matrix")
    matrix = pd.read_csv(io.StringIO(out), index_col=0, keep_default_na=False)
    p = mfcd.load(study_path).posterior.edge_probabilities()
    pd.testing.assert_frame_equal(
        matrix, p.rename(index=spreadsheet_safe, columns=spreadsheet_safe)
    )


@pytest.mark.parametrize("format", ["edges", "matrix", "data", "experiments"])
def test_no_cell_of_a_workbook_is_a_formula(format, run, study_path, tmp_path):
    run("export", study_path, "--format", format, "-o", tmp_path / "out.xlsx")
    sheet = pytest.importorskip("openpyxl").load_workbook(tmp_path / "out.xlsx").active
    assert sheet.max_row > 3
    assert "f" not in {cell.data_type for row in sheet for cell in row}


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet"])
def test_the_data_come_back_whole(suffix, run, study_path, tmp_path):
    study, path = mfcd.load(study_path), tmp_path / f"data{suffix}"
    run("export", study_path, "--format", "data", "-o", path)
    again = mfcd.fit(path, study.posterior.data.fidelities)
    assert again.variables == study.posterior.variables
    assert len(again.data.values) == 201 and again.data.hard.sum() == 1
    for field in ("values", "hard", "level"):
        stored = getattr(study.posterior.data, field)
        np.testing.assert_allclose(getattr(again.data, field), stored, rtol=1e-14)


def test_failed_and_pending_experiments_are_exported_too(run, study_path, tmp_path):
    run("export", study_path, "--format", "experiments", "-o", tmp_path / "all.tsv")
    assert list(read_frame(tmp_path / "all.tsv")["state"]) == ["done", "failed", "pending"]


@pytest.mark.parametrize(
    "name, start",
    [("a.GraphML", "<?xml"), ("a.gml", "graph ["), ("a.gv", "digraph {"), ("a.dagitty", "dag {")],
)
def test_the_extension_stands_for_the_format(name, start, run, study_path, tmp_path):
    assert run("export", study_path, "-o", tmp_path / name)[:2] == (0, "")
    assert (tmp_path / name).read_text("utf-8").startswith(start)


@pytest.mark.parametrize(
    "options, message",
    [
        (["--format", "daggity"], "nearest is 'dagitty'"),
        (["-o", "graph.txt"], "add --format"),
        (["--format", "dot", "-o", "data.csv"], "a name for a table"),
        (["--format", "matrix", "-o", "graph.dot"], "must end in .csv"),
        (["-o", "nowhere/graph.gml"], "cannot write"),
    ],
)
def test_a_bad_request_is_named_and_writes_nothing(options, message, run, study_path, monkeypatch):
    monkeypatch.chdir(study_path.parent)
    status, _, err = run("export", study_path, *options)
    assert status == 2 and message in err
    assert list(study_path.parent.iterdir()) == [study_path]


@pytest.mark.parametrize(
    "command, link",
    [
        (["export", "--format", "gml"], None),
        (["export", "--format", "data"], "link.csv"),
        (["report"], None),
        (["report"], "link.html"),
    ],
)
def test_the_study_is_never_overwritten(command, link, run, study_path):
    before, output = study_path.read_bytes(), study_path.with_name(link or study_path.name)
    if link:
        output.symlink_to(study_path)
    status, _, err = run(*command, study_path, "-o", output)
    assert status == 2 and "is a study" in err
    assert study_path.read_bytes() == before
