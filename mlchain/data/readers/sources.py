"""A file's columns before any is made a feature, a label or an id."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from scipy import sparse

from mlchain.data.readers.cells import CellReader
from mlchain.data.table import Column, Table, to_dense
from mlchain.errors import InputError

MAX_COLUMNS = 1 << 24
Wanted = Sequence[tuple[int, Column | None]]  # positions, each with the kind it must have, if any


@dataclass(frozen=True)
class Typed:
    """Columns whose kinds the file declares. `labels` counts its label columns, if it says."""

    table: Table
    labels: int | None = None
    weights: np.ndarray | None = None

    def cells(self, position: int) -> pa.Array:
        one = self.table.select([position])
        column = one.columns[0]
        if column.kind == "text":
            return pa.array(one.texts[column.name], pa.large_string())
        values = to_dense(one.values)[:, 0]
        cells = pa.array(values, mask=np.isnan(values))
        if column.kind == "category":
            return pa.array(column.categories, pa.large_string()).take(cells.cast(pa.int32()))
        if column.kind == "date":
            micros = pa.array(np.round(values * 1e6), mask=np.isnan(values)).cast(pa.int64())
            return micros.cast(pa.timestamp("us"))
        return cells

    def read(self, wanted: Wanted, reader: CellReader) -> Table:
        table = self.table.select([position for position, _ in wanted])
        changed = [
            i for i, (_, like) in enumerate(wanted) if like and like.kind != table.columns[i].kind
        ]
        if not changed:
            return table
        is_sparse = sparse.issparse(table.values)
        by_column = (
            Typed(replace(table, values=sparse.csc_array(table.values)))
            if is_sparse
            else Typed(table)
        )
        columns, texts, blocks = list(table.columns), dict(table.texts), [table.values]
        order = np.arange(len(columns))
        order[changed] = len(columns) + np.arange(len(changed))
        for i in changed:
            one = _table([by_column.cells(i)], [columns[i].name], [wanted[i][1]], reader)
            texts.pop(columns[i].name, None)
            columns[i], texts = one.columns[0], texts | one.texts
            blocks.append(sparse.csc_array(one.values) if is_sparse else one.values)
        values = sparse.hstack(blocks, format="csr") if is_sparse else np.hstack(blocks)
        return replace(table, values=values[:, order], columns=tuple(columns), texts=texts)


@dataclass(frozen=True)
class Untyped:
    """Columns of cells. `table` has their names and lines, and no values."""

    table: Table
    columns: list[pa.Array]
    usual_decimal: str = "."  # how 1.234 reads when nothing else in the file tells
    labels: None = None
    weights: None = None

    @classmethod
    def of(
        cls, columns: list[pa.Array], names: list[str] | None, source: str, lines: np.ndarray | None
    ) -> "Untyped":
        titles = [name.strip() for name in names] if names else [""] * len(columns)
        declared = tuple(Column(title or place_name(i)) for i, title in enumerate(titles))
        empty = np.empty((len(columns[0]) if columns else 0, 0))
        return cls(Table(empty, declared, {}, names is not None, source, lines), columns)

    def cells(self, position: int) -> pa.Array:
        return self.columns[position]

    def read(self, wanted: Wanted, reader: CellReader) -> Table:
        cells = [self.columns[position] for position, _ in wanted]
        names = [self.table.columns[position].name for position, _ in wanted]
        return _table(cells, names, [like for _, like in wanted], reader)


Source = Typed | Untyped


def check_width(width: int, source: str) -> None:
    if width > MAX_COLUMNS:
        raise InputError(
            f"{source} declares {width:,} features or labels, over the limit of {MAX_COLUMNS:,}. "
            "Renumber the ones in use, or hash features into fewer columns."
        )


def place_name(position: int) -> str:
    """What a column without a name is called."""
    return f"column{position + 1}"


def _table(
    cells: list[pa.Array], names: list[str], likes: list[Column | None], reader: CellReader
) -> Table:
    values = np.zeros((len(reader.place), len(cells)), order="F")
    columns, texts = [], {}
    for position, (strings, name, like) in enumerate(zip(cells, names, likes, strict=True)):
        column, content = reader.read(strings, name, like)
        columns.append(column)
        if column.kind == "text":
            texts[name] = content
        else:
            values[:, position] = content
    return replace(reader.place, values=values, columns=tuple(columns), texts=texts)
