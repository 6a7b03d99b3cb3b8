"""Rows that are steps in time: cycles, dynamics and runs of faulty readings, on top of the factor model."""
