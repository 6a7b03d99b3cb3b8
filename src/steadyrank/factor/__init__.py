"""The engine of `fit(method="auto")`: a robust empirical-Bayes factor model."""

from steadyrank.factor.fitting import fit_bayes
from steadyrank.factor.units import choose_kind

__all__ = ["choose_kind", "fit_bayes"]
