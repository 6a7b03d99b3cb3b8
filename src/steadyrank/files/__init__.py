"""Files, in and out: one reader for every command, and atomic writers."""

from steadyrank.files.reader import read
from steadyrank.files.source import Source
from steadyrank.files.writers import write_array, write_table

__all__ = ["Source", "read", "write_array", "write_table"]
