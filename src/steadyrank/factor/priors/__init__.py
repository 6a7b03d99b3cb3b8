"""Priors on the rows' factors and scales, and on the columns' factors. Each learns from the posteriors."""
