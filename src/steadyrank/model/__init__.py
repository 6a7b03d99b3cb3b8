"""The automatic level: `fit` chooses everything and returns a `Model`."""
