"""What is an id or a time: by a column's name or its cells' spelling. Files and frames both ask here."""

import re
from typing import Any

_CODE = r"^(?:0[0-9]+|[0-9]{16,})$"  # padded, or too long for a float to hold
_LIST = r"^[0-9.]+(?:;[0-9.]*)+$"
_ID = re.compile(r"(?i:(^|[\W_])ids?$|^id[\W_])|[a-z]I[Dd]s?$")
_COUNTER = re.compile(r"(?i)no|nr|row|key|(.*[\W_])?index|unnamed: 0|__index_level_\d+__|")
_TIME = re.compile(
    r"(?i)(^|[\W_])(date|datetime|timestamp)$|^date[\W_]"
    r"|^[#% ]*(year|yr|yy|month|week|day|hour|minute|epoch)$"
)


def named_as_id(name: Any) -> bool:
    """`id`, `sample_id` or `MouseID`, but not `acid`."""
    return bool(_ID.search(str(name).strip()))


def named_as_counter(name: Any) -> bool:
    """A name that row numbers go by, and that a measurement may have too: `NO` is also a gas."""
    return bool(_COUNTER.fullmatch(str(name).strip()))


def named_as_time(name: Any) -> bool:
    return bool(_TIME.search(str(name).strip()))


def spelled_as_ids(text: Any) -> bool:
    """Whether a Polars or Narwhals column has codes such as 007 and no decimal, or lists such as 3;14."""
    if not text.str.contains(f"{_CODE}|{_LIST}").any():
        return False
    return bool(text.str.contains(_LIST).any() or not text.str.contains(r"^-?[0-9]*[.,][0-9]+$").any())
