"""The engine of `fit(method="auto")`: a robust empirical-Bayes factor model."""

from steadyrank.bayes.fitting import fit_bayes
from steadyrank.bayes.units import choose_kind

__all__ = ["choose_kind", "fit_bayes"]
