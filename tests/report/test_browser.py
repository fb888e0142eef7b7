"""The report in Chromium: on a phone and a laptop, by mouse and keyboard, and on paper."""

import io
import re
import shutil
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import mfcd
from mfcd.report import write_report

playwright = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")

PHONE, LAPTOP, PAPER = 390, 1280, 688  # pixels; A4 within its margins
HEIGHT = 720
LONG, HEBREW = "Unbroken_" * 12, ["אבג", "דהו"]
GENES = [f"g{number:02}" for number in range(100)]
SURE = [(GENES[(v - 1) // 2], GENES[v]) for v in range(1, 100)]
ROUGH = SURE[40:]
DOUBTS = list(combinations(GENES[60:], 2))[:92]

# The elements that reach past the window, or whose content reaches past them.
CUT_OFF = """() => [...document.querySelectorAll("main, main *:not(svg *, option, select)")]
  .filter((each) => {
    const { left, right, width } = each.getBoundingClientRect();
    const hides = getComputedStyle(each).overflowY !== "visible" && each.tagName !== "svg";
    const spills = each.clientWidth && each.scrollWidth > each.clientWidth + 1
      || hides && each.scrollHeight > each.clientHeight + 1;
    return width && (left < 0 || right > document.documentElement.clientWidth || spills);
  }).map((each) => each.outerHTML.slice(0, 120))"""
# Whether an element is what the reader sees at its own middle, top and bottom.
IN_VIEW = """(each) => {
  const { x, y, width, height } = each.getBoundingClientRect();
  return [y + 1, y + height / 2, y + height - 1].every((at) =>
    document.elementsFromPoint(x + width / 2, at).some((found) => each.contains(found)));
}"""


@pytest.fixture(scope="module")
def reports(stored_study, with_probabilities, page_of, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    write_report(mfcd.load(stored_study), folder / "awkward.html")

    random = np.random.default_rng(0)
    drug = random.choice(["control", "<b>up</b>", "</script>down"], 150)
    level = 2.0 * (drug == "<b>up</b>") - 3 * (drug == "</script>down") + random.normal(size=150)
    table = pd.DataFrame({"drug": drug, LONG: level})
    write_report(mfcd.Study(table, treatments=["drug"]), folder / "treated.html")

    weak = {("A", "T"): 0.45, ("B", "T"): 0.35, ("C", "T"): 0.25, ("T", "C"): 0.1}
    small = with_probabilities(
        [*"ABCTU", *HEBREW],
        weak | {("T", "U"): 0.947, (*HEBREW,): 1},
        strengths={("T", "U"): -0.7},
        confounded=["AB"],
    )
    warning = "the chains disagree: " + "; ".join(f"{a!r} -> {b!r}" for a, b in ROUGH)
    edges = dict.fromkeys(SURE, 1) | dict.fromkeys(DOUBTS, 0.3)
    large = with_probabilities(GENES, edges, warnings=[warning], confounded=[GENES[3:9]])
    for name, posterior in ("small", small), ("large", large):
        (folder / f"{name}.html").write_text(page_of(posterior), "utf-8")
    return folder


@pytest.fixture(scope="module")
def browser():
    # Not for the session: Playwright's event loop would still be running in other tests.
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture(scope="module")
def tabs(browser):
    """One with scripts, and one without."""
    return {scripts: browser.new_page(java_script_enabled=scripts) for scripts in (True, False)}


@pytest.fixture
def visit(tabs, reports):
    """Opens a report, and holds it to raising no error and to fetching nothing."""
    faults = []
    listeners = {
        "pageerror": lambda error: faults.append(error),
        "console": lambda message: faults.append(message.text),
        "request": lambda sent: sent.is_navigation_request() or faults.append(sent.url),
    }

    def visit(name, width=LAPTOP, scripts=True, media="screen"):
        tab = tabs[scripts]
        tab.set_viewport_size({"width": width, "height": HEIGHT})
        tab.emulate_media(media=media)
        tab.goto((reports / f"{name}.html").as_uri())
        return tab

    for event, listener in listeners.items():
        tabs[True].on(event, listener)
    yield visit
    for event, listener in listeners.items():
        tabs[True].remove_listener(event, listener)
    assert not faults


def box(tab, number):
    return tab.locator(f'[data-part="box"][data-of="{number}"]:visible')


def click(shape):
    """In its middle, where a name lies on top of its box."""
    shape.click(force=True)


def answer(tab):
    """The lists about the picked variable, by their headings."""
    return {
        part.locator("h4").inner_text(): [
            " ".join(text.split()) for text in part.locator("li").all_inner_texts()
        ]
        for part in tab.locator("#neighbours > div").all()
    }


def rows(tab, section):
    """The rows that can be seen, as text."""
    texts = tab.locator(f"#{section} tbody tr").evaluate_all(
        "(rows) => rows.filter((row) => row.checkVisibility()).map((row) => row.innerText)"
    )
    return [" ".join(text.split()) for text in texts]


@pytest.mark.parametrize("name", ["awkward", "treated", "large"])
def test_nothing_is_cut_off_at_any_width_or_on_paper(name, visit):
    tab = visit(name)
    tab.evaluate("document.querySelectorAll('details').forEach((each) => each.open = true)")
    for width, media in (PHONE, "screen"), (840, "screen"), (LAPTOP, "screen"), (PAPER, "print"):
        tab.set_viewport_size({"width": width, "height": HEIGHT})
        tab.emulate_media(media=media)
        assert tab.evaluate(CUT_OFF) == [], width


def test_on_a_phone_a_long_graph_runs_downwards_and_can_be_read(visit):
    tab = visit("awkward", PHONE)
    sizes = [box(tab, number).bounding_box() for number in range(12)]
    assert min(size["height"] for size in sizes) >= 20  # the names are 10 pixels or more
    assert np.ptp([size["y"] for size in sizes]) > np.ptp([size["x"] for size in sizes])


@pytest.mark.parametrize("width", [PHONE, LAPTOP])
def test_the_headline_and_the_warning_are_on_the_first_screen(width, visit):
    tab = visit("large", width, scripts=False)
    assert tab.inner_text("#answer h2") == "1 warning puts this graph in doubt"
    assert tab.locator(".warning").evaluate(IN_VIEW)
    assert "settled" not in tab.inner_text("main")


@pytest.mark.parametrize("width", [PHONE, LAPTOP])
def test_a_click_shows_the_causes_and_effects_that_are_in_doubt(width, visit):
    tab = visit("small", width)
    click(box(tab, 3))
    assert answer(tab) == {
        "Direct causes": ["A 45% in doubt", "B 35% in doubt", "C 25% in doubt"],
        "Direct effects": ["U 94.7% lowers, −0.70 in doubt", "C 10% in doubt"],
    }
    faded = tab.locator('[data-part="name"].faded:visible').all_text_contents()
    assert {text.strip() for text in faded} == {*HEBREW, "?"}
    tab.locator("#neighbours").get_by_role("button", name="A").click()
    assert answer(tab)["Shares a hidden cause with"] == ["B 90%"]
    click(box(tab, 0))
    assert answer(tab) == {} and not tab.locator(".faded").count()


@pytest.mark.parametrize("width", [PHONE, LAPTOP])
def test_a_variable_among_100_stays_in_view_with_its_answer_until_escape(width, visit):
    tab = visit("large", width)
    for number, by_mouse in (0, False), (60, False), (99, False), (63, True), (98, True):
        if by_mouse:
            click(box(tab, number))
        else:
            tab.select_option("#chooser", label=GENES[number])
        assert tab.inner_text("#neighbours h3").startswith(GENES[number])
        for shown in box(tab, number), tab.locator("#neighbours"), tab.locator("#chooser"):
            assert shown.evaluate(IN_VIEW)
        assert box(tab, number).bounding_box()["height"] >= 20
        tab.keyboard.press("Escape")
        assert not tab.locator(".chosen, .faded, #neighbours *").count()
        assert tab.input_value("#chooser") == "-1"
    assert tab.evaluate(CUT_OFF) == []


@pytest.mark.parametrize("width", [PHONE, LAPTOP])
def test_the_keyboard_alone_walks_the_graph(width, visit):
    tab = visit("small", width)

    def tab_to(selector):
        for _ in range(15):
            tab.keyboard.press("Tab")
            if tab.locator(f"{selector}:focus").count():
                return
        pytest.fail(f"Tab does not reach {selector}")

    tab_to("#chooser")
    tab.keyboard.press("ArrowDown")
    assert tab.inner_text("#neighbours h3") == "A"
    tab_to("#neighbours button")
    tab.keyboard.press("Enter")
    assert tab.inner_text("#neighbours h3:focus") == "T"
    tab.keyboard.press("Escape")
    assert answer(tab) == {} and tab.locator("#chooser:focus").count()


def test_every_pair_in_doubt_and_every_edge_of_a_warning_is_found_without_scripts(visit):
    tab = visit("large", scripts=False)
    assert len(rows(tab, "doubts")) == 10 and not tab.is_visible("#controls")
    for summary in tab.locator("summary").all():
        summary.press("Enter")
    assert sorted(rows(tab, "doubts")) == [f"{a} → {b} 30% 0% 70%" for a, b in DOUBTS]
    assert re.findall(r"'(\w+)'\s→ '(\w+)'", tab.inner_text("#warnings")) == ROUGH
    flagged = [tuple(row.split()[:3:2]) for row in rows(tab, "edges") if "warning" in row]
    assert sorted(flagged) == ROUGH


def test_an_edge_just_short_of_settled_reads_so_everywhere(visit):
    tab = visit("small")
    assert "settled (95% or more)" in tab.inner_text(".keys")
    assert "T → U 94.7% −0.70 0%" in rows(tab, "edges")
    assert "T → U 94.7% 0% 5.3%" in rows(tab, "doubts")
    tab.locator('[data-part="label"]:visible', has_text="94.7%").hover()
    assert tab.inner_text("#tip") == "T → U: 94.7% probable; lowers, −0.70"
    order = tab.evaluate("JSON.parse(document.getElementById('data').textContent).heatMap.names")
    tab.locator("#heat-map").scroll_into_view_if_needed()
    cells = tab.locator("#heat-map").bounding_box()
    x, y = ((order.index(name) + 0.5) / len(order) * cells["width"] for name in "UT")
    tab.mouse.move(cells["x"] + x, cells["y"] + y)
    assert tab.inner_text("#tip") == "T → U: 94.7%"


def test_jargon_is_explained_where_it_stands(visit):
    tab = visit("awkward", scripts=False)
    for section, terms in {
        "next": ["Fidelity", "Nat"],
        "edges": ["Strength"],
        "fidelities": ["Fidelity", "Reading noise", "Offset", "Departure", "Departed edges"],
    }.items():
        for term in terms:
            assert re.search(rf"{term}: (\S+ ){{4}}", tab.inner_text(f"#{section}"))
    figures = rows(tab, "diagnostics")
    assert any(row.startswith("Chain agreement: ") for row in figures)
    assert all(re.match(r"[\w ]+: (\S+ ){4}", row) for row in figures)
    assert "Chain: one of several" in visit("large", scripts=False).inner_text("#warnings")


def test_each_label_of_a_treatment_has_its_own_sign_and_the_edge_has_none(visit):
    tab = visit("treated")
    changes = {}
    for row in rows(tab, "effects"):
        label, change = re.match(rf"drug from control to (\S+) {LONG} (\S+)", row).groups()
        changes[label] = float(change.replace("−", "-"))
    error = np.sqrt(2 / 50)  # of a difference between two means of about 50 rows
    assert changes == pytest.approx({"<b>up</b>": 2, "</script>down": -3}, abs=3 * error)
    assert f"drug changes {LONG}" in tab.inner_text("#answer")
    assert re.fullmatch(rf"drug → {LONG} 100% \d\.\d\d", *rows(tab, "edges"))
    assert "categories have no up or down" in tab.inner_text(".keys")


def test_names_stay_text_when_they_are_picked(visit, awkward_names):
    tab = visit("awkward")
    for number, name in enumerate(awkward_names):
        tab.select_option("#chooser", str(number))
        assert tab.text_content("#neighbours h3").strip() == name
    assert tab.locator("script").count() == 2 and not tab.locator("bdi > :not(code)").count()


def test_an_arrow_between_names_written_from_the_right_still_points_at_the_effect(visit):
    names = visit("small").locator("#edges tbody tr").first.locator("bdi")
    assert names.all_inner_texts() == HEBREW
    assert names.first.bounding_box()["x"] < names.last.bounding_box()["x"]


def test_paper_hides_nothing_even_without_scripts(visit):
    tab = visit("large", PAPER, scripts=False, media="print")
    assert len(rows(tab, "doubts")) == len(DOUBTS) and len(rows(tab, "edges")) == len(SURE)


def test_a_pdf_holds_every_row_and_the_whole_graph_whatever_was_picked(visit):
    pypdf = pytest.importorskip("pypdf")
    tab = visit("large")
    tab.select_option("#chooser", label="g99")
    tab.emulate_media(media="null")
    pages = [page.extract_text() for page in pypdf.PdfReader(io.BytesIO(tab.pdf())).pages]
    assert "1 warning puts this graph in doubt" in pages[0].replace("\t", " ")
    text = "".join("".join(pages).split())
    assert all(f"{a}→{b}" in text for a, b in [*SURE, *DOUBTS])
    assert all(f"'{a}'→'{b}'" in text for a, b in ROUGH)
    assert any(all(name in page for name in GENES) for page in pages[:2])
    assert not tab.locator("details[open]").count()


def test_a_large_graph_can_be_enlarged_and_scrolled_by_keyboard(visit):
    tab = visit("large", PHONE)
    tab.press("#enlarge", "Enter")
    assert box(tab, 0).bounding_box()["height"] >= 30
    tab.press("#graph", "PageDown")
    playwright.expect(tab.locator("#graph")).not_to_have_js_property("scrollTop", 0)
    tab.keyboard.press("Escape")
    assert tab.evaluate(CUT_OFF) == []
