import json
import re
from html.parser import HTMLParser

import matplotlib
import numpy as np
import pandas as pd
import pytest

import mfcd
from mfcd.report import pictures, write_report
from mfcd.report.labels import percent


class Page(HTMLParser):
    """The tags of a page, its table rows by section, and the text that each kind of tag holds."""

    def __init__(self, html):
        super().__init__()
        self.html, self.tags, self.texts, self.rows = html, [], {}, {}
        self._tag = self._section = self._cells = None
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self._tag = tag
        self.tags.append((tag, dict(attributes)))
        if tag == "section":
            self._section = dict(attributes).get("id")
        elif tag == "tr":
            self._cells = []
        elif tag == "td":
            self._cells.append("")

    def handle_endtag(self, tag):
        self._tag = None
        if tag == "tr" and self._cells:
            self.rows.setdefault(self._section, []).append([cell.strip() for cell in self._cells])
            self._cells = None

    def handle_data(self, data):
        self.texts.setdefault(self._tag, []).append(data)
        if self._cells:
            self._cells[-1] += data


def report_on(study, folder, **options):
    write_report(study, folder / "report.html", **options)
    return Page((folder / "report.html").read_text("utf-8"))


@pytest.fixture(scope="module")
def report(stored_study, tmp_path_factory):
    return report_on(mfcd.load(stored_study), tmp_path_factory.mktemp("report"))


@pytest.fixture
def pair():
    a, noise = np.random.default_rng(0).normal(size=(2, 200))
    return pd.DataFrame({"A": a, "B": a + noise})


def test_the_page_refers_to_nothing_outside_itself(report):
    links = [
        value
        for _, attributes in report.tags
        for key, value in attributes.items()
        if key in ("src", "href", "xlink:href")
    ]
    assert links and all(link.startswith(("#", "data:")) for link in links)
    assert not re.search(r"url\((?!#)|@import", report.html)


def test_names_stay_text(report, awkward_names):
    assert report.texts["h1"] == ["<study> & co"]
    assert report.texts["option"][1:] == [*awkward_names, "alone"]
    for name in awkward_names:  # in the graph, and on both axes of the heat map
        assert report.texts["text"].count(name) >= 3
    assert [tag for tag, _ in report.tags].count("script") == 2
    assert json.loads(report.texts["script"][0])["names"] == [*awkward_names, "alone"]


def test_the_tables_agree_with_the_study(report, stored_study):
    study = mfcd.load(stored_study)
    edges = study.posterior.graph().edges(data=True)
    assert sorted(report.rows["edges"]) == sorted(
        [f"{a} → {b}", percent(own["probability"]), f"{own['strength']:+.2f}"]
        for a, b, own in edges
    )
    assert [row[1] for row in report.rows["experiments"]] == ["done", "failed", "pending"]
    cheap, real = report.rows["fidelities"]
    assert cheap[0] == "<i>cheap</i>" and real[:3] == ["=real", "the real system", "5"]
    assert int(cheap[3]) + int(real[3]) == 2
    assert float(cheap[4]) + float(real[4]) == study.spent


def test_it_proposes_what_ask_would_and_reserves_nothing(run, study_path):
    before = study_path.read_bytes()
    assert run("report", study_path)[0] == 0
    assert study_path.read_bytes() == before
    pending, *proposed = Page(study_path.with_suffix(".html").read_text("utf-8")).rows["next"]
    plan = mfcd.load(study_path).ask(n=5)
    assert pending[:2] == ["3", "pending"]
    assert [row[0] for row in proposed] == list(plan["intervention"])
    values = [float(row[1].replace("−", "-")) for row in proposed]
    assert values == pytest.approx(list(plan["value"]), rel=1e-5)


def test_the_users_matplotlib_settings_neither_matter_nor_change(report, stored_study, tmp_path):
    with matplotlib.rc_context({"text.color": "white", "font.size": 30, "text.usetex": True}):
        again = report_on(mfcd.load(stored_study), tmp_path)
        assert matplotlib.rcParams["svg.fonttype"] == "path"
    assert again.html.split("<footer>")[0] == report.html.split("<footer>")[0]


def test_a_study_with_no_edge_and_no_money_left(pair, tmp_path):
    study = mfcd.Study(pair, forbidden=[("A", "B"), ("B", "A")], budget=0.5)
    html = report_on(study, tmp_path).html
    assert "Every pair of variables is settled" in html
    assert "No further experiment is proposed within the budget" in html


def test_warnings_of_the_fit_are_shown(pair, tmp_path):
    with pytest.warns(mfcd.MfcdWarning):
        study = mfcd.Study(pair.assign(**{"<flat>": 1.0}))
    answer = report_on(study, tmp_path).html.split('id="answer"')[1].split("</section>")[0]
    assert "1 warning puts this graph in doubt" in answer
    assert "&lt;flat&gt;&#39; is constant" in answer


def test_label_columns_may_have_other_names(pair, tmp_path):
    study = mfcd.Study(pair.rename(columns={"A": "value"}), columns={"value": "dose"})
    assert report_on(study, tmp_path).rows["next"][0][0] in ("value", "B")


def test_a_simulation_shows_its_error(pair, tmp_path):
    errors = pd.DataFrame({"cost": [0, 5], "expected_shd": [1.0, 0.2]})
    study = mfcd.Study(pair, required=[("B", "A")])
    shown = report_on(study, tmp_path, errors=errors, truth=np.array([[0, 1], [0, 0]]))
    assert "expected SHD" in shown.texts["text"]
    assert "</i>reversed</span>" in shown.html


def test_of_too_many_variables_the_doubtful_are_plotted(pair, tmp_path, monkeypatch):
    monkeypatch.setattr(pictures, "MAX_PLOTTED", 2)
    table = pair.assign(C=np.random.default_rng(1).normal(size=200))[["C", "A", "B"]]
    shown = report_on(mfcd.Study(table), tmp_path)
    assert {"A", "B"} <= set(shown.texts["text"]) and "C" not in shown.texts["text"]
    assert shown.texts["option"][1:] == ["C", "A", "B"]
    assert "The plots show 2 of the 3 variables" in shown.html


def test_a_report_does_not_replace_a_table(run, study_path):
    data = study_path.with_name("data.csv")
    data.write_text("A,B\n1,2\n")
    assert run("report", study_path, "-o", data)[0] == 2
    assert data.read_text() == "A,B\n1,2\n"


def test_prior_knowledge_and_amendments_are_told_apart_from_findings(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 3)), columns=["A", "B", "<C>"])
    study = mfcd.Study(table, budget=10, forbidden=[("<C>", "A")], edge_priors={("B", "<C>"): 0.1})
    study.amend(budget=20, required=[("A", "B")], tiers=[["A"], ["B", "<C>"]])
    page, arrow = report_on(study, tmp_path), "\N{NO-BREAK SPACE}→ "
    assert page.rows["edges"][0][:2] == ["A → B", "assumed"]
    assert [row[-1] for row in page.rows["effects"]] == ["assumed"]
    said = [f"A{arrow}B", f"<C>{arrow}A", "1: A; 2: B, <C>", f"B{arrow}<C> (10%)"]
    assert [row[1] for row in page.rows["assumed"]] == said
    changes = [row[2:] for row in page.rows["amendments"]]
    assert ["budget", "10", "20"] in changes and ["required", "none", said[0]] in changes
    body = page.html.split("<body>")[1]
    assert "</i>assumed" in body and "</i>settled" not in body and "Strongest" not in body
    assert '"100%"' not in body and ">100%</td>" not in body


def test_an_effect_that_needs_an_assumed_edge_is_tagged(tmp_path):
    a, b, c = np.random.default_rng(0).normal(size=(3, 100))
    table = pd.DataFrame({"A": a, "B": b, "C": b + c / 2})
    rows = report_on(
        mfcd.Study(table, required=[("A", "B")], tiers=[[*"AB"], ["C"]]), tmp_path
    ).rows
    effects = {(row[0][0], row[1]) for row in rows["effects"]}
    assert effects == {("A", "B"), ("B", "C"), ("A", "C via an assumed edge")}
