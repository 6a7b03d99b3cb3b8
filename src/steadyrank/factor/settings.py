"""The numbers that change the automatic model's answers.

`benchmarks/ablation.py` measures what each is worth. Sizes of values are in column units.
"""

from dataclasses import dataclass


@dataclass(slots=True)
class Settings:
    # Units.
    far: float = 5.0
    """A value this far from its column's centre may be gross, or one of a group that agrees."""
    widest_unit: float = 1e4
    """Agreeing values widen a column's unit by at most this factor, which float64 still resolves."""
    least_noise: float = 1e-10
    """A variance. Exact data is recovered to about its root."""
    single_precision_noise: float = 1e-3
    """Where each column's noise is above this share of its signal, float32 is enough."""
    single_precision_learning: float = 1e-4
    """The same while the columns are learned, in whose sums the rows' rounding errors cancel."""

    # The start, before the noise level is known.
    first_noise: float = 0.3
    soft_weight: float = 0.2
    """A cell starts with this share of its squared residual added to its noise."""
    residual_clip: float = 4.0
    """New factors follow the residuals, clipped at this many noise scales."""
    fastest_cooling: float = 4.0
    """The noise falls by at most this factor a sweep, so that outliers are found before they are fitted."""

    # Outliers.
    outlier_scale: float = 4.0
    """Under `StudentNoise`, outliers are Cauchy with this scale."""
    least_outliers: float = 1e-3
    """Their assumed share in clean data, so that its model still resists outliers in new rows."""
    most_outliers: float = 0.45
    outlier_handicap: float = 0.5
    """In nats a cell: a bump of outliers must explain a tail this much better than a smooth shape does."""
    tail_margin: float = 1.1
    """A fitted tail is taken as this much heavier, since its far end is extrapolated."""
    state_share: float = 0.1
    """Far values on one side of an unpredictable column are a second state from this share on."""
    many_ties: float = 0.45
    """From this share of tied values, rows have no scales: those of ties alone would seem noiseless."""
    noise_of_floor: float = 0.25
    """Where rows have scales, a column's noise is at least this share of its floor."""
    tolerance: float = 1.0
    tolerant_dof: float = 100.0
    """If heavy tails are signal, a cell loses weight as under this t, with `tolerance` added to
    its variance.
    """

    # Rank. A factor can exist from an evidence of 1, and from 6.3 its free energy beats having none.
    faint_evidence: float = 1.0
    clear_evidence: float = 6.3
    first_rank: int = 14
    """With the offsets, one set of lanes."""
    largest_rank: int = 254
    most_work: float = 1.1e11
    """A limit on observations x (rank + 2)^2."""
    revealing_gain: float = 0.1
    """In nats a cell. After factors that gain this much, fainter ones may come to light."""
    cheap_work: float = 1.5e9
    dear_gain: float = 0.05
    """Beyond `cheap_work`, more factors are offered only if the last ones gained this many nats a cell."""

    regression_gain: float = 0.05
    """In nats a held-out cell: what a regression on all columns must gain, to be worth its high rank."""
    regression_noise: float = 0.5
    """The share of what that regression leaves unexplained that counts as a column's own noise."""

    # The prior on rows.
    most_components: int = 16
    rows_per_component: int = 80
    mixture_work: float = 4e9
    """A limit on components x rows x rank^3."""
    mixture_noise: float = 0.3
    """The share of a faint noise that is left when the rows are first split into components."""
    pattern_features: int = 64

    # Held-out cells and samples.
    gross_error: float = 3.0
    """Held-out errors beyond this count the same for every variant."""
    shape_weight: float = 0.25
    """The share of a variant's score that comes from its own likelihood."""
    least_gain: float = 2e-3
    """In nats a held-out cell: a variant that gains less is not worth its cost."""
    held_wanted: int = 4_000
    held_most: int = 50_000
    """A tenth of small data, 2% of large data, and never more than this."""
    enough: int = 1_000_000
    enough_per_column: int = 5_000
    """The observations from which a tall table's columns are learned."""
    enough_ratings: int = 8_000_000
    ratings_per_column: int = 400
    """The ratings on which the rank is chosen, and the columns are brought near their end."""
    shape_sample: int = 3_000
    """The rows from which the shapes of a table's errors are learned."""


SETTINGS = Settings()
