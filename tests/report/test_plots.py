import io
from itertools import pairwise

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import same_color
from matplotlib.figure import Figure

from mfcd import InputError
from mfcd.report import plot_graph, plot_probabilities, plots, write_report

plt.switch_backend("agg")


@pytest.fixture
def posterior(listed_graphs):
    """A → B for certain, B → C in three graphs of four and C → B in the other; D is alone."""
    usual, turned = [("A", "B"), ("B", "C")], [("A", "B"), ("C", "B")]
    return listed_graphs(["C", "D", "B", "A"], [usual, usual, usual, turned])


@pytest.fixture
def ax():
    return Figure().add_subplot()


def artist(ax, gid):
    (found,) = ax.findobj(lambda each: each.get_gid() == gid)
    return found


@pytest.mark.parametrize("plot", [plot_graph, plot_probabilities])
def test_a_plot_returns_the_given_axes_or_new_ones(plot, posterior, ax):
    assert plot(posterior, ax) is ax
    assert plot(posterior).figure is plt.gcf()
    plt.close()


def test_arrows_point_at_effects_and_show_their_probability(posterior, ax):
    plot_graph(posterior, ax)
    assert {text.get_text() for text in ax.texts} == {"A", "B", "C", "D", "+0.50", "75%"}
    assert artist(ax, "label1-2-0").get_text() == "75%"
    assert artist(ax, "head-2-0").get_xy()[0, 0] == pytest.approx(artist(ax, "box-0").get_x())
    assert same_color(artist(ax, "line-3-2").get_edgecolor(), plots.SURE.colour)
    assert same_color(artist(ax, "line-2-0").get_edgecolor(), plots.DOUBTFUL.colour)


@pytest.mark.parametrize("form", [nx.DiGraph, nx.to_pandas_adjacency, "array"])
def test_edges_are_marked_against_the_truth(form, listed_graphs, ax):
    posterior = listed_graphs(list("ABCD"), [[("A", "B"), ("B", "C"), ("C", "D")]])
    truth = nx.DiGraph([("D", "A"), ("C", "B"), ("A", "B")])  # D → A closes a cycle in the picture
    plot_graph(
        posterior, ax, nx.to_numpy_array(truth, list("ABCD")) if form == "array" else form(truth)
    )
    kinds = {"0-1": plots.CORRECT, "1-2": plots.REVERSED, "2-3": plots.FALSE, "3-0": plots.MISSED}
    for edge, stroke in kinds.items():
        assert same_color(artist(ax, f"line-{edge}").get_edgecolor(), stroke.colour)
    box = artist(ax, "box-0")
    assert artist(ax, "head-3-0").get_xy()[0, 0] == pytest.approx(box.get_x() + box.get_width())


def test_the_heat_map_has_causes_in_rows(posterior, ax):
    plot_probabilities(posterior, ax)
    rows, columns = (
        [label.get_text() for label in axis.get_ticklabels()] for axis in (ax.yaxis, ax.xaxis)
    )
    shown = pd.DataFrame(ax.images[0].get_array(), rows, columns)
    assert shown.loc[["A", "B", "C"], ["A", "B", "C"]].to_numpy().tolist() == [
        [0, 1, 0],
        [0, 0, 0.75],
        [0, 0.25, 0],
    ]
    assert rows.index("A") < rows.index("B") < rows.index("C")


@pytest.mark.filterwarnings("ignore:Glyph")
@pytest.mark.parametrize("plot", [plot_graph, plot_probabilities])
def test_names_are_not_read_as_mathematics(plot, listed_graphs, awkward_names, ax):
    plot(listed_graphs(awkward_names, [list(pairwise(awkward_names))]), ax)
    svg = io.StringIO()
    with plt.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg, format="svg")
    assert ">$x$<" in svg.getvalue() and ">$\\sqrt{$<" in svg.getvalue()


@pytest.mark.parametrize("inches", [3, 14])
def test_names_fit_their_boxes_on_axes_of_any_size(inches, listed_graphs):
    names = ["WWWWWWWW", "a name long enough to wrap", "i"]
    ax = Figure((inches, inches / 2), layout="constrained").add_subplot()
    plot_graph(listed_graphs(names, [list(pairwise(names))]), ax).figure.draw_without_rendering()
    for node in range(3):
        box, text = (artist(ax, f"{kind}-{node}").get_window_extent() for kind in ("box", "name0"))
        assert box.contains(*text.min) and box.contains(*text.max)


def test_a_part_of_the_graph_can_be_drawn(posterior, ax):
    plot_graph(posterior, ax, variables=["B", "C"])
    assert {text.get_text() for text in ax.texts} == {"B", "C", "+0.50", "75%"}


@pytest.mark.parametrize(
    "options, message",
    [
        ({"variables": ["a"]}, "nearest is 'A'"),
        ({"variables": "AB"}, "list of names"),
        ({"truth": np.zeros((3, 3))}, "4 × 4"),
        ({"truth": nx.DiGraph([("A", "E")])}, "truth: 'E'"),
    ],
)
def test_bad_options_are_named(options, message, posterior, ax):
    with pytest.raises(InputError, match=message):
        plot_graph(posterior, ax, **options)


@pytest.mark.parametrize("wrong", [None, "study.mfcd", 3, [[1], [1, 2]], pd.DataFrame({"a": [1]})])
def test_a_wrong_object_is_refused_by_the_argument_s_name(wrong, with_probabilities, tmp_path):
    posterior = with_probabilities("AB", {("A", "B"): 1})
    calls = [
        ("posterior", lambda: plot_graph(wrong)),
        ("posterior", lambda: plot_probabilities(wrong)),
        ("study", lambda: plots.plot_uncertainty(wrong)),
        ("errors", lambda: plots.plot_error(wrong)),
        ("study", lambda: write_report(wrong, tmp_path / "report.html")),
        ("assumed", lambda: plot_graph(posterior, assumed=wrong)),
    ]
    if wrong is not None:
        calls += [
            ("ax", lambda: plot_graph(posterior, wrong)),
            ("truth", lambda: plot_graph(posterior, truth=wrong)),
            ("variable", lambda: plot_probabilities(posterior, variables=wrong)),
        ]
    for name, call in calls:
        with pytest.raises(InputError, match=name):
            call()
