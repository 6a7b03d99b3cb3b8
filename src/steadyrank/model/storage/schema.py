"""The keys of the present format version, and the classes that they are read into.

These keys are the format: a class may change freely as long as its `Record` still maps them. To change a
key, raise `VERSION` and add a migration from the last version.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from steadyrank.backends.gaussians import Mixture
from steadyrank.choices import ChoiceModel, Shrinkage
from steadyrank.convex.tuning.record import Search
from steadyrank.core.observations import Observations
from steadyrank.factor.classifier import Classifier
from steadyrank.factor.likelihoods import ShapedNoise, StudentNoise
from steadyrank.factor.likelihoods.contamination import Contamination
from steadyrank.factor.limits import Limits
from steadyrank.factor.posterior import HeldOutErrors, Posterior
from steadyrank.factor.posterior.calibration import Calibration
from steadyrank.factor.priors.scales import RowScales
from steadyrank.factor.soft_limits import SoftLimits
from steadyrank.model.choosing import LazyChoices
from steadyrank.model.components import Subspace
from steadyrank.model.detection import Detection
from steadyrank.model.isolation import Neighbourhood
from steadyrank.model.parts import ModelParts
from steadyrank.model.review import Flagged, Review
from steadyrank.model.scale import Scale
from steadyrank.model.scores import RowFacts, Typical
from steadyrank.series.blending import Blend
from steadyrank.series.clock import Clock
from steadyrank.series.episodes import Episodes
from steadyrank.series.filling import Recipe
from steadyrank.series.posterior import SeriesPosterior
from steadyrank.tables.category import Category
from steadyrank.tables.labels import Labels
from steadyrank.tables.table import Layout, Table

VERSION = 3


class Codec(NamedTuple):
    """Between a value and what `encoding` takes."""

    write: Callable[[Any], Any]
    read: Callable[[Any], Any]


def record(make: Callable[..., Any], plain: str, **nested: Codec) -> Codec:
    """An object as a mapping. `plain` lists keys, as `key` or as `key:attribute`. None stays None."""
    codecs = dict.fromkeys(plain.split(), Codec(_itself, _itself)) | nested
    entries = [(name.partition(":")[0], name.rpartition(":")[2], codec) for name, codec in codecs.items()]

    def write(value: Any) -> dict[str, Any] | None:
        return (
            None
            if value is None
            else {key: codec.write(getattr(value, name)) for key, name, codec in entries}
        )

    def read(content: dict[str, Any] | None) -> Any:
        return (
            None
            if content is None
            else make(**{name: codec.read(content[key]) for key, name, codec in entries})
        )

    return Codec(write, read)


def choice(**kinds: tuple[type, Codec]) -> Codec:
    """One of several records, under the key "type"."""

    def write(value: Any) -> dict[str, Any]:
        name = {kind: name for name, (kind, _) in kinds.items()}[type(value)]
        return {"type": name} | kinds[name][1].write(value)

    return Codec(write, lambda content: kinds[content["type"]][1].read(content))


def listed(codec: Codec) -> Codec:
    return Codec(lambda values: list(map(codec.write, values)), lambda items: list(map(codec.read, items)))


def _itself(value: Any) -> Any:
    return value


def _write_frame(frame: Any) -> Any:
    if frame is None:
        return None
    from steadyrank.tables.packing import pack_frame

    return pack_frame(frame)


def _read_frame(packed: Any) -> Any:
    if packed is None:
        return None
    from steadyrank.tables.packing import unpack_frame

    return unpack_frame(packed)


_TRIPLES = record(Observations, "rows cols values shape")
_LABELS = record(Labels, "size names zone")
_TABLE = record(
    Table,
    "lines censored",
    matrix=Codec(
        lambda matrix: _TRIPLES.write(matrix) if isinstance(matrix, Observations) else matrix,
        lambda content: _TRIPLES.read(content) if isinstance(content, dict) else content,
    ),
    rows=_LABELS,
    cols=_LABELS,
    layout=record(
        Layout,
        "backend positions left_out long index whole",
        categories=listed(record(Category, "name levels ordered position start")),
    ),
    frame=Codec(_write_frame, _read_frame),
)
_LIKELIHOOD = choice(
    student=(StudentNoise, record(StudentNoise, "noise floors dof outlier_share score_scale")),
    shaped=(
        ShapedNoise,
        record(
            ShapedNoise,
            "noise floors resolutions spread typical_variances log_side_scales side_heaviness "
            "side_leads dof tolerance",
            contamination=record(Contamination, "share log_size log_deviation"),
        ),
    ),
)
_FACTORS = (
    "kind col_centres col_units col_factors col_offsets col_covariances col_hints "
    "empty_row row_factors row_offsets row_scales row_counts row_patterns typical_count typical_doubts "
    "interval_factor rank_limited copies_count_once learned_from"
)
_FACTOR_PARTS = {
    "likelihood": _LIKELIHOOD,
    "prior": record(Mixture, "weights means covariances"),
    "scale_prior": record(RowScales, "dof largest"),
    "calibration": record(Calibration, "shifts slopes spread_below spread_above errors margins marginals"),
    "held_out": record(HeldOutErrors, "model baseline"),
    "limits": record(Limits, "rows cols values ends sides softness"),
}
_SERIES = record(
    SeriesPosterior,
    f"{_FACTORS} cells cell_means cell_sizes cell_scores cell_departures",
    **_FACTOR_PARTS,
    recipe=record(Recipe, "periods by_turns", blend=record(Blend, "weights coefficients reach errors")),
    episodes=record(Episodes, "cols starts ends kinds scores"),
)
_POSTERIOR = choice(
    factors=(Posterior, record(Posterior, _FACTORS, **_FACTOR_PARTS)), series=(SeriesPosterior, _SERIES)
)
_CHOICES = record(
    ChoiceModel,
    "counts col_scales loadings partners links link_shares recall popular_recall informative tuned_on",
    shrinkage=record(Shrinkage, "ridge floor link_weight novelty"),
)
MODEL = record(
    ModelParts,
    "col_counts missing absent timeless",
    clock=record(Clock, "name times offsets dated step"),
    table=_TABLE,
    posterior=_POSTERIOR,
    scale=record(Scale, "logged shifts floors low high walls free_rows col_bounds"),
    fixed_subspace=record(Subspace, "centre rotation axes variances total_variance"),
    search=record(Search, "loss kappa penalty objective gap converged"),
    fitted_rows=record(
        Typical,
        "centre whitening medians spreads off_share size",
        neighbourhood=record(Neighbourhood, "metric reference knots"),
    ),
    reviewed=record(
        Review, "row_distances col_distances", flagged=record(Flagged, "places rows cols expected scores")
    ),
    row_facts=record(RowFacts, "counts rarity"),
    choices=record(LazyChoices, "seed rated", fitted=_CHOICES, earlier=_CHOICES),
    earlier=_TRIPLES,
    classifiers=listed(record(Classifier, "features centres units weights")),
    detection=record(
        Detection, "codes limits shared", soft=record(SoftLimits, "levels deviations typical softness")
    ),
)
