"""The earlier lines of known rows that come to `fold_in` again."""

import numpy as np

from steadyrank.core.matrices import as_observations, cell_numbers, joined
from steadyrank.core.observations import Observations
from steadyrank.core.sets import among
from steadyrank.model.parts import ModelParts
from steadyrank.tables.labels import UNSEEN, Labels
from steadyrank.tables.table import Table


def earlier_lines(model: ModelParts, new: Table) -> Observations:
    """What the model has seen of the rows of a long frame, at their places in `new`.

    A new line takes the place of old ones in its cell, so that a whole history may be sent again.
    """
    found = Observations([], [], [], (len(new.rows), len(new.cols)))
    if not new.layout.long or model.row_facts:
        return found
    sources = [(model.table, model.earlier)]
    if model.is_folded and (log := model.choices.log):
        sources.append((log.table, None))
    for table, earlier in sources:
        places = _places(table.rows, new.rows)
        if (wanted := places != UNSEEN).any():
            seen = joined(as_observations(table.matrix), earlier)
            seen = seen.take(np.flatnonzero(wanted[seen.rows]))
            own = Observations(places[seen.rows], seen.cols, seen.values, found.shape)
            taken = cell_numbers(joined(as_observations(new.matrix), found))
            found = joined(found, own.take(~among(cell_numbers(own), taken)))
    return found


def _places(known: Labels, new: Labels) -> np.ndarray:
    """Where each known row stands among the new ones. Rows without labels are nobody in particular."""
    places = np.full(len(known), UNSEEN, np.int32)
    if known.names is not None:
        positions = known.find(new.values, "new_rows")
        places[positions[positions != UNSEEN]] = np.flatnonzero(positions != UNSEEN)
    return places
