"""Plots for notebooks, and a study's report as one HTML file."""

from mfcd.report.page import write_report
from mfcd.report.plots import plot_forecast, plot_graph, plot_probabilities, plot_uncertainty

__all__ = ["plot_forecast", "plot_graph", "plot_probabilities", "plot_uncertainty", "write_report"]
