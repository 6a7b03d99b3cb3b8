"""How observations scatter about their means. docs/adding-a-likelihood.md shows how to write one."""

from steadyrank.factor.likelihoods.likelihood import Cavity, Likelihood, Sites
from steadyrank.factor.likelihoods.shaped import ShapedNoise
from steadyrank.factor.likelihoods.student import GAUSSIAN_DOF, StudentNoise

__all__ = ["GAUSSIAN_DOF", "Cavity", "Likelihood", "ShapedNoise", "Sites", "StudentNoise"]
