"""Frames and labels, in and out. Narwhals is imported only once a frame is seen."""

from steadyrank.tables.labels import Labels
from steadyrank.tables.read import numeric_matrix, read_table
from steadyrank.tables.table import Table, is_frame

__all__ = ["Labels", "Table", "is_frame", "numeric_matrix", "read_table"]
