"""The model file. docs/model-file.md gives its layout."""

from steadyrank.model.storage.archive import read_parts, write_parts

__all__ = ["read_parts", "write_parts"]
