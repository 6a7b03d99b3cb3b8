"""Data to try things on: planted problems whose truth is known, and MovieLens."""

from steadyrank.datasets.choices import make_choices
from steadyrank.datasets.movielens import fetch_movielens
from steadyrank.datasets.planted import Planted, Sampled, make_low_rank_plus_sparse, make_sampled
from steadyrank.datasets.realistic import Ratings, Sensors, make_ratings, make_sensors

__all__ = [
    "Planted",
    "Ratings",
    "Sampled",
    "Sensors",
    "fetch_movielens",
    "make_choices",
    "make_low_rank_plus_sparse",
    "make_ratings",
    "make_sampled",
    "make_sensors",
]
