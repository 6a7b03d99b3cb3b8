"""The theory of Elsener and van de Geer's paper as tools, and a check of whether a result can be trusted.

Names that start with `worst_case`, `margin_constant` and `oracle_bound` give the paper's constants, which
can be astronomical. Plan with `observations_needed`.
"""

from steadyrank.theory.bounds import OracleBound, margin_constant, oracle_bound, worst_case_factor
from steadyrank.theory.diagnosis.assess import trust
from steadyrank.theory.diagnosis.verdict import Trust
from steadyrank.theory.penalties import simulation_penalty, simulation_sparse_penalty, worst_case_penalty
from steadyrank.theory.rates import frobenius_rate, nuclear_rate, weak_sparsity_rate
from steadyrank.theory.sample_size import Plan, observations_needed

__all__ = [
    "OracleBound",
    "Plan",
    "Trust",
    "frobenius_rate",
    "margin_constant",
    "nuclear_rate",
    "observations_needed",
    "oracle_bound",
    "simulation_penalty",
    "simulation_sparse_penalty",
    "trust",
    "weak_sparsity_rate",
    "worst_case_factor",
    "worst_case_penalty",
]
