"""From a table to the float32 features that a model sees."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, fields
from typing import Any

import numpy as np
from scipy.sparse import csr_array, hstack, issparse

from mlchain.data.alignment import Matcher, by_column, column_values
from mlchain.data.expansions import Cycles, OneHot
from mlchain.data.scaling import Scaler, stored, with_stored
from mlchain.data.table import Column, Matrix, Table
from mlchain.data.text import TfIdf
from mlchain.data.token_ids import TokenIds
from mlchain.errors import InputError

Expansion = OneHot | Cycles | TfIdf | TokenIds
EXPANSIONS = {"category": OneHot, "date": Cycles, "text": TfIdf}
MAX_DENSE_EXPANSION = 256  # more one-hot and text features than this make the output sparse


class Preprocessor:
    """Scales numbers, fills gaps and encodes categories, dates and text, as learned in `fit`.

    The output holds numbers, dates and two-valued categories in column order, then their gap
    indicators, then each column's one-hot, calendar or TF-IDF features.

    >>> from mlchain.data.arrays import as_table
    >>> preprocessor = Preprocessor.fit(as_table([[1.0, "cat"], [3.0, "dog"]]))
    >>> preprocessor.transform(as_table([[5.0, "dog"], [None, "cat"]])).tolist()
    [[3.0, 1.0], [0.0, 0.0]]
    """

    def __init__(
        self,
        columns: tuple[Column, ...],
        named: bool,
        scaler: Scaler,
        expansions: dict[int, Expansion],
    ) -> None:
        self.columns, self.named = columns, named
        self.scaler, self._expansions = scaler, expansions
        self._matcher = Matcher(columns, named)
        self._numeric = _numeric_positions(columns)
        self._expanded = sum(expansion.width for expansion in expansions.values())
        self.num_outputs = len(self._numeric) + len(scaler.gaps) + self._expanded

    @property
    def expands(self) -> bool:
        """Whether any column needs more than `scaler`."""
        return bool(self._expansions)

    @classmethod
    def fit(
        cls,
        table: Table,
        standardize: bool = True,
        fit_text: Callable[[np.ndarray], Expansion] = TfIdf.fit,
    ) -> "Preprocessor":
        """Learn from training rows. Without `standardize`, numbers keep their scale."""
        if not len(table) or not table.columns:
            raise InputError(
                f"Training needs at least one row and one feature, but {table.source} has "
                f"{len(table)} rows and {len(table.columns)} feature(s) "
                f"(shape={table.values.shape}) while a minimum of 1 is required."
            )
        columns, numeric = table.columns, _numeric_positions(table.columns)
        numbers = _select(table.values, numeric)
        _refuse_infinite(table, numeric, numbers)
        scaled = np.array([standardize or columns[p].kind == "date" for p in numeric], bool)
        positions = [position for position, column in enumerate(columns) if _expands(column)]
        fits: dict[str, Any] = {"category": OneHot.fit, "date": Cycles.fit, "text": fit_text}
        expansions = {
            position: fits[columns[position].kind](cells)
            for position, cells in zip(positions, _cells(table, positions), strict=True)
        }
        preprocessor = cls(columns, table.named, Scaler.fit(numbers, scaled), expansions)
        if not preprocessor.num_outputs:
            raise InputError(
                f"There is nothing to learn from in {table.source}: its text is empty."
            )
        return preprocessor

    def transform(self, table: Table) -> Matrix:
        """[rows, num_outputs] in float32. It may share the memory of the table."""
        table = self._matcher.align(table)
        numbers = _select(table.values, self._numeric)
        scaled = self.scaler.transform(numbers)
        if not np.isfinite(stored(scaled)).all():
            _refuse_infinite(table, self._numeric, numbers)
            _refuse_infinite(table, self._numeric, scaled)
            scaled = self.scaler.impute(scaled)
        blocks = [scaled]
        if len(self.scaler.gaps):
            blocks.append(self.scaler.indicators(numbers))
        cells = _cells(table, list(self._expansions))
        blocks += [e.transform(c) for e, c in zip(self._expansions.values(), cells, strict=True)]
        if len(blocks) == 1:
            return scaled
        if issparse(scaled) or self._expanded > MAX_DENSE_EXPANSION:
            return hstack([csr_array(block) for block in blocks], format="csr")
        return np.hstack([b if isinstance(b, np.ndarray) else b.toarray() for b in blocks])

    def token_starts(self) -> list[int]:
        """Where each text column's token ids begin among the features."""
        expansions = list(self._expansions.values())
        starts = np.cumsum([self.num_outputs - self._expanded, *(e.width for e in expansions)])
        return [int(starts[i]) for i, e in enumerate(expansions) if isinstance(e, TokenIds)]

    def describe(self) -> str:
        """What each column was taken to be, one line a group."""
        groups: dict[str, list[str]] = {}
        scaling = dict(zip(self._numeric.tolist(), self.scaler.describe(), strict=True))
        gaps = set(self._numeric[self.scaler.gaps].tolist())
        for position, column in enumerate(self.columns):
            expansion, name = self._expansions.get(position), column.name
            if isinstance(expansion, TfIdf):
                group, name = "text, TF-IDF", f"{name} ({expansion.width:,} terms)"
            elif isinstance(expansion, TokenIds):
                group, name = "text, for the transformer", f"{name} ({expansion.width:,} tokens)"
            elif isinstance(expansion, OneHot):
                group, name = "categories, one-hot", f"{name} ({len(expansion.codes):,} values)"
                gaps |= {position} if expansion.gaps else set()
            elif column.kind == "number":
                group = f"numbers, {scaling[position]}"
            else:
                group = "dates" if column.kind == "date" else "two-valued categories, 0/1"
            groups.setdefault(group, []).append(name)
        if gaps:
            groups["with gaps, filled and marked"] = [self.columns[p].name for p in sorted(gaps)]
        lines = [f"{len(self.columns):,} columns make {self.num_outputs:,} features"]
        for group, names in groups.items():
            shown = names if len(names) <= 8 else [*names[:3], "...", names[-1]]
            lines.append(f"  {group} ({len(names):,}): {', '.join(shown)}")
        return "\n".join(lines)

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Everything learned, as JSON-able settings and arrays."""
        settings = {
            "columns": [[c.name, c.kind, list(c.categories)] for c in self.columns],
            "named": self.named,
            "expansions": [[position, asdict(e)] for position, e in self._expansions.items()],
        }
        return settings, asdict(self.scaler)

    @classmethod
    def from_state(cls, settings: dict[str, Any], arrays: dict[str, np.ndarray]) -> "Preprocessor":
        try:
            columns = tuple(Column(n, kind, tuple(c)) for n, kind, c in settings["columns"])
            scaler = Scaler(*(np.array(arrays[field.name]) for field in fields(Scaler)))
            expansions = {
                p: (TokenIds if "tokenizer" in s else EXPANSIONS[columns[p].kind])(**s)
                for p, s in settings["expansions"]
            }
            preprocessor = cls(columns, settings["named"], scaler, expansions)
            scaler.check(len(preprocessor._numeric))
            if list(expansions) != [p for p, column in enumerate(columns) if _expands(column)]:
                raise ValueError("the encoded columns do not match")
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(f"The saved preprocessing is damaged ({error!r}).") from error
        return preprocessor


def _expands(column: Column) -> bool:
    return column.kind in ("date", "text") or len(column.categories) > 2


def _numeric_positions(columns: tuple[Column, ...]) -> np.ndarray:
    return np.flatnonzero([column.kind == "date" or not _expands(column) for column in columns])


def _select(values: Matrix, positions: np.ndarray) -> Matrix:
    return values if len(positions) == values.shape[1] else values[:, positions]


def _cells(table: Table, positions: list[int]) -> Iterator[np.ndarray]:
    values = by_column(table.values) if positions else table.values
    for position in positions:
        column = table.columns[position]
        yield table.texts[column.name] if column.kind == "text" else column_values(values, position)


def _refuse_infinite(table: Table, positions: np.ndarray, values: Matrix) -> None:
    infinite = np.isinf(stored(values))
    if infinite.any():
        rows, columns = with_stored(values, infinite).nonzero()
        row, position = rows[0], positions[columns[0]]
        value = table.values[row, position]
        problem = "is infinite" if np.isinf(value) else "is too large"
        raise InputError(
            f"{table.locate(row)}, column {table.columns[position].name!r}: {value:g} {problem}. "
            "Give an ordinary number, or leave the cell empty."
        )
