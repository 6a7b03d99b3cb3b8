"""A fitted factor model, by position: plain arrays and numbers, and what follows from them."""

from steadyrank.factor.estimate.estimate import Estimate, Kind, Surprise
from steadyrank.factor.estimate.packing import GAUSSIAN_DOF

__all__ = ["GAUSSIAN_DOF", "Estimate", "Kind", "Surprise"]
