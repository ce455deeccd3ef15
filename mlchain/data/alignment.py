"""New rows expressed in the columns that a model was trained on."""

from collections import Counter
from dataclasses import replace

import numpy as np
from scipy.sparse import csc_array, csr_array, hstack

from mlchain.data.spellings import decode, factorize, parse_date, parse_number
from mlchain.data.table import Column, Matrix, Table
from mlchain.errors import InputError


def column_values(values: np.ndarray | csc_array, position: int) -> np.ndarray:
    """One column as a dense vector."""
    if isinstance(values, np.ndarray):
        return values[:, position]
    return values[:, position : position + 1].toarray().ravel()


def by_column(values: Matrix) -> np.ndarray | csc_array:
    """The same values, stored so that `column_values` is quick."""
    return values if isinstance(values, np.ndarray) else values.tocsc()


class Matcher:
    """Finds the training columns in a table, and gives them their training kinds and codes.

    An unseen category gets the code -1, or 0 in a two-valued column.
    """

    def __init__(self, columns: tuple[Column, ...], named: bool) -> None:
        self.columns, self.named = columns, named
        # The last layout seen and its plan: batches share their columns, which can be many.
        self._last: tuple[tuple[Column, ...], bool, list[int] | None, list[int]]
        self._last = (columns, named, None, [])

    def align(self, table: Table) -> Table:
        layout, named, positions, changed = self._last
        if layout is not table.columns or named != table.named:
            positions = self._positions(table)
            found = table.columns if positions is None else [table.columns[p] for p in positions]
            pairs = enumerate(zip(found, self.columns, strict=True))
            changed = [position for position, pair in pairs if not _agree(*pair)]
            self._last = (table.columns, table.named, positions, changed)
        if positions is not None:
            table = table.select(positions)
        return self._convert(table, changed) if changed else replace(table, columns=self.columns)

    def _positions(self, table: Table) -> list[int] | None:
        """Where each training column is, or None if all are in place."""
        if not (self.named and table.named):
            if len(table.columns) != len(self.columns):
                raise InputError(
                    f"The model was trained on {len(self.columns)} features, but {table.source} "
                    f"has {len(table.columns)}. Give the same columns, in the same order."
                )
            return None
        names, wanted = table.names, [column.name for column in self.columns]
        if names == wanted:
            return None
        counts = Counter(names)
        if missing := [name for name in wanted if name not in counts]:
            more = f" and {len(missing) - 5} more" if len(missing) > 5 else ""
            raise InputError(
                f"Columns that the model was trained on are missing from {table.source}: "
                f"{', '.join(map(repr, missing[:5]))}{more}."
            )
        counts |= Counter(wanted)
        if repeated := [name for name in wanted if counts[name] > 1]:
            raise InputError(
                f"More than one column is named {repeated[0]!r}, so {table.source} must have "
                "exactly the training columns, in their order."
            )
        position = {name: index for index, name in enumerate(names)}
        return [position[name] for name in wanted]

    def _convert(self, table: Table, changed: list[int]) -> Table:
        source, texts, converted = by_column(table.values), {}, []
        dense = isinstance(source, np.ndarray)
        for position in changed:
            wanted = self.columns[position]
            cells = _convert_column(table, position, column_values(source, position), wanted)
            if wanted.kind == "text":
                texts[wanted.name], cells = cells, np.zeros(len(table))
            converted.append(cells if dense else csc_array(cells[:, None]))
        if dense:
            values = source.astype(np.float64)
            values[:, changed] = np.column_stack(converted)
        else:
            order = np.arange(len(self.columns))
            order[changed] = len(order) + np.arange(len(changed))
            values = csr_array(hstack([source, *converted], format="csc")[:, order])
        return replace(table, values=values, columns=self.columns, texts=table.texts | texts)


def _agree(found: Column, wanted: Column) -> bool:
    """Whether the stored values already mean the same."""
    if wanted.kind == "text":
        return found == wanted
    return _meaning(found) == _meaning(wanted)


def _meaning(column: Column) -> tuple[str, tuple[str, ...]]:
    return ("number", ()) if column.categories == ("0", "1") else (column.kind, column.categories)


def _convert_column(table: Table, position: int, cells: np.ndarray, wanted: Column) -> np.ndarray:
    """Convert by way of each distinct value's spelling: a few rows often pass for another kind."""
    found = table.columns[position]
    if found.kind == "text":
        spellings, codes = factorize(table.texts[found.name])
    elif found.kind == "category":
        spellings, codes = list(found.categories), cells
    else:
        distinct, inverse = np.unique(np.where(np.isnan(cells), 0, cells), return_inverse=True)
        codes = np.where(np.isnan(cells), np.nan, inverse)
        if found.kind == "date":
            moments = distinct.astype("datetime64[s]")
            spellings = [str(moment).removesuffix("T00:00:00") for moment in moments]
        else:
            spellings = [str(number).removesuffix(".0") for number in distinct]
    if wanted.kind == "text":
        return decode(codes, spellings, gap="")
    if wanted.kind == "category":
        meanings = _category_codes(spellings, found, wanted)
    else:
        parse = parse_date if wanted.kind == "date" else parse_number
        meanings = [parse(spelling) for spelling in spellings]
    converted = decode(codes, meanings)
    if len(failed := np.flatnonzero(np.isnan(converted) & ~np.isnan(codes))):
        example = f" such as {wanted.categories[0]!r}" if wanted.categories else ""
        raise InputError(
            f"{table.locate(failed[0])}, column {found.name!r}: the model expects a "
            f"{wanted.kind}{example}, not {spellings[int(codes[failed[0]])]!r}."
        )
    return converted


def _category_codes(spellings: list[str], found: Column, wanted: Column) -> list[float]:
    """Match by name, then by value, so that 2, "2" and "2.0" are one category."""
    parse = parse_date if found.kind == "date" else parse_number
    by_name = {name: code for code, name in enumerate(wanted.categories)}
    by_value = {value: code for name, code in by_name.items() if not np.isnan(value := parse(name))}
    unseen = 0.0 if len(wanted.categories) <= 2 else -1.0
    if found.kind == "number" and by_name and not by_value:
        unseen = np.nan  # codes in place of names: refused, since their order would be a guess
    return [by_name.get(name, by_value.get(parse(name), unseen)) for name in spellings]
