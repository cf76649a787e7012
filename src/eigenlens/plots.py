"""The figures of the commands and the report, as functions that draw on a Matplotlib axes."""

from eigenlens.report.filter_plots import plot_filters
from eigenlens.report.map_plots import plot_map
from eigenlens.report.score_plots import plot_calibration, plot_confusion, plot_roc

__all__ = ["plot_calibration", "plot_confusion", "plot_filters", "plot_map", "plot_roc"]
