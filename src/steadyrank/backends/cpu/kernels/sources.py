"""A digest of all the source code that can end up in a compiled function."""

import ast
import hashlib
import sys
from collections.abc import Callable, Iterator
from functools import cache
from importlib.util import resolve_name
from typing import Any


def source_digest(function: Callable[..., Any]) -> str:
    """Changes with the function's file, those of the functions that it closes over, and all they import.

    Imports are followed, rather than calls, because constants and operators are compiled in too.
    """
    enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
    waiting = {value.__module__ for value in (function, *enclosed) if callable(value)}
    sources: dict[str, str] = {}
    while waiting:
        name = waiting.pop()
        sources[name], imported = _read(name)
        waiting |= imported - sources.keys()
    return hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()[:12]


@cache
def _read(name: str) -> tuple[str, frozenset[str]]:
    """A module's source, and the modules that it has imported from its own package."""
    spec = getattr(sys.modules.get(name), "__spec__", None)
    if spec is None or not hasattr(spec.loader, "get_source"):
        return "", frozenset()
    source = spec.loader.get_source(name) or ""
    package = name.partition(".")[0]
    imported = _imported_names(ast.parse(source), spec.parent)
    return source, frozenset(
        other for other in imported if other.partition(".")[0] == package and other in sys.modules
    )


def _imported_names(tree: ast.Module, parent: str) -> Iterator[str]:
    """Only imports at the top level: they have run by now, so every process finds the same ones."""
    for node in tree.body:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            origin = resolve_name("." * node.level + (node.module or ""), parent)
            yield origin
            yield from (f"{origin}.{alias.name}" for alias in node.names)
