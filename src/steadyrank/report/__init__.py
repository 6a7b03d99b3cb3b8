"""A fitted model as one HTML page that needs no network."""

from steadyrank.report.page import write_report

__all__ = ["write_report"]
