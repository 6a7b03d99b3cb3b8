"""Hashes of many numbers at once, for checksums that ignore their order."""

from numpy.typing import NDArray

_GOLDEN_RATIO = 0x9E3779B97F4A7C15 - 2**64  # Knuth's multiplier: 2^64 over the golden ratio, as a signed word


def scrambled(keys: NDArray) -> NDArray:
    """A one-to-one map of 64-bit words under which near keys end far apart. Signed, for CUDA's sake."""
    keys = (keys ^ ((keys >> 32) & (2**32 - 1))) * _GOLDEN_RATIO
    return keys ^ ((keys >> 29) & (2**35 - 1))
