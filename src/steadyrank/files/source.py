"""What a file held."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl
from numpy.typing import NDArray

from steadyrank.core.errors import InputError, option
from steadyrank.core.observations import Observations
from steadyrank.files.grid import positions
from steadyrank.tables import Labels, Table, read_table


@dataclass(frozen=True, eq=False)
class Source:
    """A Polars frame, an array or Observations, ready for `sr.fit(source.data, **source.arguments)`.

    `has_header` is false if the column names are made up. `first_index` is what the file calls the
    first row and column of Observations. `notes` say which lines were skipped, and why.
    """

    data: pl.DataFrame | NDArray | Observations
    arguments: dict[str, Any]
    has_header: bool = False
    first_index: int = 0
    notes: list[str] = field(default_factory=list)

    @property
    def long(self) -> bool:
        return isinstance(self.data, Observations) or bool(self.arguments.get("long"))

    @property
    def nondetect_numbers(self) -> list[float]:
        return [code for code in self.arguments.get("nondetect", []) if not isinstance(code, str)]

    def table(self) -> Table:
        """The matrix of numbers, with the labels of its rows and columns."""
        return read_table(self.data, **self.arguments)

    def ids(self, labels: Labels) -> NDArray:
        """The rows or columns of `table()` as the file knows them."""
        return labels.values + self.first_index if labels.names is None else labels.values

    def frame(self) -> pl.DataFrame:
        """The data as a frame. A long one has its row, column and value alone, in that order."""
        if isinstance(self.data, Observations):
            rows, cols = self.data.rows + self.first_index, self.data.cols + self.first_index
            return pl.DataFrame({"row": rows, "col": cols, "value": self.data.values})
        if isinstance(self.data, pl.DataFrame):
            return self.data[self.arguments["long"]] if self.long else self.data
        return pl.from_numpy(self.data, positions(self.data.shape[1]), orient="row")


def choose_part(asked: str | None, names: Sequence[str], tables: Sequence[str], kind: str) -> str:
    """The sheet or variable `asked` for among `names`, else the only one of `tables`."""
    if asked is None and len(tables) == 1:
        return tables[0]
    if asked is not None and asked in names:
        return asked
    problem = f"there is no {kind} {asked!r}" if asked else f"{len(tables) or 'no'} {kind}s hold a table"
    listed = ", ".join(map(repr, names if asked else tables or names))
    raise InputError(f"{problem}; choose from {listed} with {option('part')}")
