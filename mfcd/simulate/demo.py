"""The picture of `mfcd demo`."""

from matplotlib.figure import Figure

from mfcd.report.plots import plot_error, plot_graph
from mfcd.report.style import ORANGE
from mfcd.simulate.loop import Result
from mfcd.simulate.oracles import System


def picture(system: System, planned: Result, rule: Result, name: str) -> Figure:
    """The graph that the planned study found, and its error against cost beside a rule's."""
    figure = Figure(figsize=(14, 6.5), layout="constrained")
    graph, error = figure.subplots(1, 2, width_ratios=[2, 1])
    plot_graph(planned.study.posterior, graph, truth=system.adjacency)
    graph.set_title("The graph that was found, against the truth")

    plot_error(planned.history, error).lines[0].set_label("planned experiments")
    cost, shd = rule.history["cost"], rule.history["expected_shd"]
    error.plot(cost, shd, "o--", color=ORANGE, markersize=4.5, label=f"{name}, the better rule")
    error.set_xlim(right=max(error.get_xlim()[1], 1.02 * cost.max()))
    error.set_ylim(top=max(error.get_ylim()[1], 1.1 * shd.max()))
    error.set(title="Error against cost", box_aspect=1)
    error.legend(frameon=False)
    return figure
