"""How a table is declared."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl
import pyarrow as pa


class Column(NamedTuple):
    dtype: Any
    description: str


@dataclass(frozen=True)
class Table:
    """A table's columns, and those of them that put its rows in one order whatever order they were made in."""

    name: str
    key: tuple[str, ...]
    columns: dict[str, Column]

    @property
    def schema(self) -> pl.Schema:
        return pl.Schema({name: column.dtype for name, column in self.columns.items()})

    @property
    def arrow_schema(self) -> pa.Schema:
        return pl.DataFrame(schema=self.schema).to_arrow().schema

    def frame(self, rows: Iterable[dict[str, Any]]) -> pl.DataFrame:
        if not any(dtype.is_nested() for dtype in self.schema.dtypes()):
            return pl.DataFrame(list(rows), self.schema)
        # Arrow takes in lists five times as fast as Polars does, but first imports pandas, where that is installed.
        return pl.DataFrame(pa.Table.from_pylist(list(rows), self.arrow_schema))

    def conform(self, frame: pl.DataFrame) -> pl.DataFrame:
        """The declared columns alone, in their types, in key order."""
        return frame.select(list(self.columns)).cast(self.schema).sort(self.key, maintain_order=True)


TRAJECTORY_ID = Column(pl.String, "The run's own id, or its instance id and a hash of its content.")
INSTANCE_ID = Column(pl.String, "The issue that the run worked on.")
DUMP = Column(pl.String, "The dump that the run came from.")
SCAFFOLD = Column(pl.String, "The agent program that made the run.")
DIGEST = Column(pl.String, "A hash of the run's content. Exact duplicates share it.")

EXCLUDED = Table(
    "excluded",
    key=("dump", "source", "row", "trajectory_id"),
    columns={
        "dump": DUMP,
        "source": Column(pl.String, "The file, relative to its dump."),
        "row": Column(pl.Int64, "The row of that file, from 0."),
        "trajectory_id": TRAJECTORY_ID,
        "instance_id": INSTANCE_ID,
        "asset": Column(pl.String, "Where it stopped."),
        "reason": Column(pl.String, "Why it stopped."),
        "detail": Column(pl.String, "The particulars."),
    },
)
