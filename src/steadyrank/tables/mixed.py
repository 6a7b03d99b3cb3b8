"""Frames with categories, whose indicators are added after the frame's own columns."""

import warnings
from collections import Counter
from dataclasses import replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from steadyrank.core.errors import DataWarning, InputError, option
from steadyrank.core.memory import require_memory
from steadyrank.tables.category import Category
from steadyrank.tables.censored import read_censored_text
from steadyrank.tables.columns import left_out_columns, refuse_stray_words
from steadyrank.tables.frame import Frame
from steadyrank.tables.from_frame import read_wide
from steadyrank.tables.ids import named_as_id, named_as_time
from steadyrank.tables.table import Layout, Table, as_list

_MOST_LEVELS, _MOST_NAMED_LEVELS = 50, 200


def read_mixed(
    frame: Frame,
    wanted: Any,
    labels: dict[Any, str | None],
    columns: list[int] | None,
    index: Any,
    missing: list[Any],
    nondetect: list[Any],
) -> Table:
    """`wanted` lists names, and True for all text of few levels. Booleans are always among them."""
    wanted = [True] if wanted is np.True_ else as_list(wanted)
    named = [frame.position(name, "categories") for name in wanted if name is not True]
    told = {frame.position(name, "labels") for name in [*labels, *as_list(index)]}
    if both := told.intersection(named):
        raise InputError(f"column {frame.names[both.pop()]!r} is given both as a label and as a category")
    free = [at for at in columns or frame.dtypes if at not in told and at not in named]
    numeric = read_censored_text(frame, free, nondetect, required=False)[0]
    reasons, every = left_out_columns(numeric), any(name is True for name in wanted)
    text = [
        at for at in free if every and reasons.get(at) in ("text", "categories") and not _is_label(frame, at)
    ]
    refuse_stray_words(frame, text)
    found, labels = [], dict(labels)
    for position in sorted({*named, *text, *(at for at in free if _is_boolean(frame, at))}):
        category = _category(frame, position, missing)
        count = len(category.levels)
        if position in named and not 0 < count <= _MOST_NAMED_LEVELS:
            raise InputError(
                f"column {category.name!r} has {count:,} levels, and a category takes 1 to "
                f"{_MOST_NAMED_LEVELS}; merge the rare ones, or leave it out of {option('categories')}"
            )
        if position in named or 0 < count <= min(_MOST_LEVELS, max(len(frame.body) // 2, 2)):
            found.append(category)
        elif count:
            labels[category.name] = f"text of {count:,} levels"
    labels |= dict.fromkeys(category.name for category in found)
    wide = with_indicators(frame, found, missing)
    if columns is not None:
        kept = [at for at in columns if frame.names[at] not in labels]
        columns = [*kept, *range(len(frame.names), len(wide.names))]
    added = range(len(frame.names), len(wide.names))
    table = read_wide(wide, labels, columns, index, False, missing, nondetect, added)
    return with_categories(table, found, frame)


def with_indicators(frame: Frame, categories: list[Category], missing: list[Any]) -> Frame:
    names = [name for category in categories for name in category.names]
    if not names:
        return frame
    if taken := [name for name, count in Counter([*names, *frame.positions]).items() if count > 1]:
        raise InputError(f"the name {taken[0]!r} is needed for a category's level; rename that column")
    require_memory(32 * len(frame.body) * len(names), "these categories", "merge their rare levels")
    parts = [category.encoded(_codes(frame, category, missing)) for category in categories]
    return frame.with_more(names, np.hstack(parts))


def with_categories(
    table: Table, categories: list[Category], frame: Frame, like: Layout | None = None
) -> Table:
    """A table that was read from `frame` with its indicators, and now knows what they stand for.

    New rows are whole in the columns in which the fitted ones, laid out as `like`, are.
    """
    layout, starts = table.layout, {name: at for at, name in enumerate(table.cols.values.tolist())}
    placed = [
        replace(each, position=frame.positions[each.name], start=starts[each.names[0]]) for each in categories
    ]
    names = {each.name for each in placed}
    left_out = {name: reason for name, reason in layout.left_out.items() if name not in names}
    whole = [at for at in layout.positions if at in frame.dtypes and frame.dtypes[at].is_integer()]
    if like is not None:
        whole = [at for at, old in zip(layout.positions, like.positions, strict=True) if old in like.whole]
    return replace(table, layout=replace(layout, left_out=left_out, categories=placed, whole=whole))


def _category(frame: Frame, position: int, missing: list[Any]) -> Category:
    """Unordered levels come commonest first, and in their own order among equals."""
    column = frame.column(position)
    try:
        counts = Counter(cell for cell in column.drop_nulls().to_list() if not _is_gap(cell, missing))
    except TypeError:
        raise InputError(f"column {frame.names[position]!r} holds values that cannot be classes") from None
    if not all(isinstance(level, str | int | float) for level in counts):
        raise InputError(f"the levels of column {frame.names[position]!r} must be text, numbers or booleans")
    if ordered := bool(counts) and nw.is_ordered_categorical(column) and frame.dtypes[position] != nw.Object:
        levels = [level for level in _declared_levels(column) if level in counts]
    else:
        levels = sorted(counts, key=lambda level: (-counts[level], str(level)))
    return Category(frame.names[position], levels, ordered, position)


def _declared_levels(column: Any) -> list[Any]:
    return list(column.dtype.categories) if column.dtype == nw.Enum else column.cat.get_categories().to_list()


def _codes(frame: Frame, category: Category, missing: list[Any]) -> NDArray:
    if category.name not in frame.positions:
        raise InputError(f"new_rows lacks the category {category.name!r}")
    column, known = frame.column(frame.position(category.name, "categories")), category.codes
    present, cells = np.flatnonzero(~column.is_null().to_numpy()), column.drop_nulls().to_list()
    codes = np.full(len(column), -1)
    codes[present] = [known.get(cell, -1) for cell in cells]
    if unseen := [cell for cell in dict.fromkeys(cells) if cell not in known and not _is_gap(cell, missing)]:
        message = f"column {category.name!r} has levels that the fit did not see, such as {unseen[0]!r}"
        warnings.warn(f"{message}; they stay as they are, and tell nothing", DataWarning, stacklevel=2)
    return codes


def _is_gap(cell: Any, missing: list[Any]) -> bool:
    if isinstance(cell, str):
        return not cell.strip()
    return cell != cell or (not isinstance(cell, bool) and cell in missing)


def _is_boolean(frame: Frame, position: int) -> bool:
    if frame.dtypes[position] == nw.Object:
        return all(isinstance(cell, bool) for cell in frame.column(position).drop_nulls().to_list())
    return bool(frame.dtypes[position] == nw.Boolean)


def _is_label(frame: Frame, position: int) -> bool:
    return named_as_id(frame.names[position]) or named_as_time(frame.names[position])
