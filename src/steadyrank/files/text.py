"""From a file's bytes to its text."""

import bz2
import gzip
import lzma
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes

from steadyrank.core.errors import InputError, option
from steadyrank.core.memory import require_memory
from steadyrank.files.damage import damage_named

_UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b\x08": gzip.open, b"BZh": bz2.open, b"\xfd7z": lzma.open}
# A table has too few words to tell one 8-bit code page from another, so only the commonest is on offer.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "utf_16_le", "utf_16_be"]
_CHUNK, _PROBE = 1 << 26, 1 << 14


def read_text(path: Path, encoding: str | None) -> tuple[bytes, list[str]]:
    """The content in UTF-8 with lines that end in LF, and a note if its encoding is a guess."""
    raw, notes = _content(path), []
    if encoding is None:
        # Its own ranking suits prose: it would take a typographic minus for three letters of Windows-1252.
        plausible = from_bytes(raw, cp_isolation=_ENCODINGS, threshold=2, language_threshold=1)
        match = min(plausible, key=lambda each: _ENCODINGS.index(each.encoding), default=None)
        if match is None:
            raise InputError(f"this is not Unicode or Windows-1252 text; name its {option('encoding')}")
        text, notes = str(match), ["decoded as Windows-1252"] * (match.encoding == "cp1252")
    else:
        try:
            text = raw.decode(encoding).removeprefix("\ufeff")
        except (LookupError, UnicodeDecodeError) as error:
            raise InputError(f"{option('encoding', encoding)} does not read it ({error})") from None
    return (text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text).encode(), notes


def _content(path: Path) -> bytes:
    """Unpacked a chunk at a time, so that a small file cannot fill the memory before it is refused."""
    chunks, size, cells = [], 0, 0.0
    with path.open("rb") as packed, damage_named("the file is cut off or damaged", lzma.LZMAError):
        file = _UNPACKERS.get(packed.peek()[:3], lambda plain: plain)(packed)
        while chunk := file.read(_CHUNK):
            chunks.append(chunk)
            size, probe = size + len(chunk), chunk[:_PROBE]
            cells += len(chunk) * sum(map(probe.count, b"\n\t,;")) / len(probe)
            what = f"reading a table of {size / 1e9:.2f} GB or more"
            require_memory(3 * size + 32 * cells, what, "save it as Parquet, or in parts")
    return b"".join(chunks)
