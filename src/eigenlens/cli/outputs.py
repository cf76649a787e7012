"""Moved to storage.outputs."""

from eigenlens.storage.outputs import check_outputs, csv_output

__all__ = ["check_outputs", "csv_output"]
