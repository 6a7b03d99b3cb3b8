"""What is an id: by a column's name, or by how its cells are spelled. Files and frames both ask here."""

import re
from typing import Any

ID_SPELLING = r"^(0[0-9]+|[0-9]{16,})$"
"""Digits that are padded, or too many for a float to hold. The pattern suits both `re` and Polars."""

_ID = re.compile(r"(?i:(^|[\W_])ids?$|^id[\W_])|[a-z]I[Dd]s?$")
_COUNTER = re.compile(r"(?i)(no|nr|row|key|index|unnamed: 0|__index_level_\d+__|)")


def named_as_id(name: Any) -> bool:
    """`id`, `sample_id` or `MouseID`, but not `acid`."""
    return bool(_ID.search(str(name).strip()))


def named_as_counter(name: Any) -> bool:
    """A name that row numbers go by, and that a measurement may have too: `NO` is also a gas."""
    return bool(_COUNTER.fullmatch(str(name).strip()))
