"""The automatic model: a robust empirical-Bayes factor model, by position. docs/bayes.md gives
its equations.
"""
