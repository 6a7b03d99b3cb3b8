"""The engine of `fit(method="auto")`: a robust empirical-Bayes factor model."""

from steadyrank.bayes.fitting import choose_kind, fit_bayes

__all__ = ["choose_kind", "fit_bayes"]
