"""A fitted model, by position: what it predicts, how sure it is, and how it takes new rows and data."""

from steadyrank.factor.posterior.posterior import HeldOutErrors, Posterior

__all__ = ["HeldOutErrors", "Posterior"]
