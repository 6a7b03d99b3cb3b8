"""The command line: one file a command. Commands import the numerical stack inside their function."""

from steadyrank.cli.app import main

__all__ = ["main"]
