"""Accounts that act in lockstep, and the items that they push, in near-linear time.

Everything here goes by position, and needs no fitted model. docs/fraud.md describes the scores.
"""

from steadyrank.lockstep.audit import Audit
from steadyrank.lockstep.groups import Group

__all__ = ["Audit", "Group"]
