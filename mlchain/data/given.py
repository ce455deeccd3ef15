"""Targets that are already known when the others are predicted."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from mlchain.data.arrays import as_table
from mlchain.data.table import Column, Table, to_dense
from mlchain.errors import InputError
from mlchain.registry import unknown


def no_features(rows: int) -> Table:
    """The one constant column that a model with no features is trained on."""
    return Table(np.zeros((rows, 1)), (Column("constant"),))


def all_missing(columns: tuple[Column, ...], rows: int) -> Table:
    texts = {c.name: np.full(rows, "", object) for c in columns if c.kind == "text"}
    return Table(np.broadcast_to(np.float32("nan"), (rows, len(columns))), columns, texts)


def count_rows(given: Any) -> int:
    if isinstance(given, Mapping):
        return max((np.size(column) for column in given.values()), default=1)
    return len(as_table(given))


def as_given(given: Any, names: list[str], rows: int) -> Table:
    """All targets in the model's order, from an array with gaps or some columns by name."""
    if isinstance(given, Mapping):
        cells = [np.asarray(column, object).reshape(-1) for column in given.values()]
        if not cells or any(len(column) not in (1, rows) for column in cells):
            raise InputError(
                f"Each target in `given` needs one value, or one for each of {rows} rows."
            )
        table = as_table(np.column_stack([np.broadcast_to(column, rows) for column in cells]))
        keys = dict(zip(table.names, map(str, given), strict=True))
        columns = tuple(replace(column, name=keys[column.name]) for column in table.columns)
        texts = {keys[name]: strings for name, strings in table.texts.items()}
        table = replace(table, columns=columns, texts=texts, named=True)
    else:
        table = as_table(given)
    if len(table) != rows or not (table.named or len(table.columns) == len(names)):
        raise InputError(
            f"`given` must have shape [{rows}, {len(names)}], with NaN for each target to predict, "
            f"not [{len(table)}, {len(table.columns)}]."
        )
    if not table.named:
        return table
    for name in set(table.names) - set(names):
        raise unknown("target", name, names)
    places = {name: place for place, name in enumerate(table.names)}
    values = np.column_stack([to_dense(table.values), np.full(rows, np.nan)])
    columns = tuple(table.columns[places[n]] if n in places else Column(n) for n in names)
    return replace(table, values=values[:, [places.get(n, -1) for n in names]], columns=columns)
