"""A label never crosses a boundary that the legend or a table draws."""

import numpy as np
import pytest
from matplotlib.colors import same_color
from matplotlib.figure import Figure

from mfcd.report import plot_graph, plot_probabilities, plots
from mfcd.report.labels import estimate, figure, percent


def test_a_percentage_is_on_its_own_side_of_every_boundary():
    boundaries = np.array([0, 0.05, 0.5, 0.95, 1])
    for draws in 1000, 1008, 40_000:
        p = np.arange(draws + 1) / draws
        read = np.array([float(percent(each)[:-1]) for each in p])
        sides = np.sign(read[:, None] - [0, 5, 50, 95, 100])
        np.testing.assert_array_equal(sides, np.sign(p[:, None] - boundaries))
        assert np.abs(read - 100 * p).max() <= 0.5 + 1e-9
    assert [percent(p) for p in (0.947, 0.72, 1 - 0.03 - 0.02)] == ["94.7%", "72%", "95%"]


@pytest.mark.parametrize(
    "p, label, stroke",
    [
        (0.503, "50.3%", plots.DOUBTFUL),
        (0.947, "94.7%", plots.DOUBTFUL),
        (0.95, "95%", plots.SURE),
        (0.999, "99.9%", plots.SURE),
    ],
)
def test_both_plots_agree_with_the_legend(p, label, stroke, with_probabilities):
    posterior = with_probabilities("AB", {("A", "B"): p})
    graph = plot_graph(posterior, Figure().add_subplot())
    (line,) = graph.findobj(lambda each: each.get_gid() == "line-0-1")
    assert same_color(line.get_edgecolor(), stroke.colour)
    assert graph.get_legend().texts[0].get_text() == stroke.meaning
    assert (label in [text.get_text() for text in graph.texts]) == (stroke is plots.DOUBTFUL)
    heat_map = plot_probabilities(posterior, Figure().add_subplot())
    assert [text.get_text() for text in heat_map.texts] == [label]


@pytest.mark.parametrize(
    "numbers, written",
    [
        ((2.004, 1.991, 2.017), ("+2.004", "1.991 to 2.017")),
        ((-2851.2, -3190, -0.01), ("−2,851", "−3,190 to 0")),
        ((2e-9, 1e-9, 3e-9), ("+2e−09", "1e−09 to 3e−09")),
        ((0, 0, 0), ("+0.0", "0.0 to 0.0")),
    ],
)
def test_an_estimate_has_the_digits_that_its_interval_needs(numbers, written):
    assert estimate(*numbers) == written


def test_a_figure_that_rounds_up_to_a_thousand_has_no_exponent():
    assert figure(999.7) == "1,000"
