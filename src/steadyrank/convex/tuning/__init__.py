"""`fit(method="convex")`: the paper's estimator, with offsets, a weighted norm and cross-validation."""

from steadyrank.convex.tuning.fitting import fit_convex

__all__ = ["fit_convex"]
