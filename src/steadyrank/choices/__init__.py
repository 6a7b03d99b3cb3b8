"""What rows choose: a low-rank plus sparse regression of each column on all the others.

Everything here goes by position. docs/choices.md has the formulas.
"""

from steadyrank.choices.fitting import fit_choices, refresh_choices
from steadyrank.choices.histories import histories_of
from steadyrank.choices.lists import Ranker
from steadyrank.choices.model import ChoiceModel, Shrinkage

__all__ = ["ChoiceModel", "Ranker", "Shrinkage", "fit_choices", "histories_of", "refresh_choices"]
