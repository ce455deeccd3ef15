"""Named columns in memory: what every reader returns."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np
from scipy.sparse import csr_array

from mlchain.errors import InputError

if TYPE_CHECKING:
    from mlchain.data.schema import Schema

Matrix: TypeAlias = np.ndarray | csr_array


def to_dense(values: Matrix) -> np.ndarray:
    return values if isinstance(values, np.ndarray) else values.toarray()


@dataclass(frozen=True)
class Column:
    """A column's name and meaning. A category is stored as its position in `categories`."""

    name: str
    kind: Literal["number", "category", "date", "text"] = "number"
    categories: tuple[str, ...] = ()


@dataclass(frozen=True)
class Table:
    """Rows by columns, dense or sparse, with NaN for a gap.

    A date is seconds since 1970. A text column is 0 in `values` and has its strings in `texts`.
    `named` is false where the source gave no column names. `source` and `lines` (each row's line
    in the file) let errors point at a cell.
    """

    values: Matrix
    columns: tuple[Column, ...]
    texts: dict[str, np.ndarray] = field(default_factory=dict)
    named: bool = True
    source: str = "the input"
    lines: np.ndarray | None = None
    unit: str = "line"  # what `lines` count

    def __len__(self) -> int:
        return self.values.shape[0]

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def take(self, rows: np.ndarray | slice) -> "Table":
        return replace(
            self,
            values=self.values[rows],
            texts={name: strings[rows] for name, strings in self.texts.items()},
            lines=None if self.lines is None else self.lines[rows],
        )

    def select(self, positions: list[int]) -> "Table":
        columns = tuple(self.columns[position] for position in positions)
        texts = {c.name: self.texts[c.name] for c in columns if c.kind == "text"}
        return replace(self, values=self.values[:, positions], columns=columns, texts=texts)

    def locate(self, row: int) -> str:
        """Where a row is, for an error message."""
        place = f"row {row}" if self.lines is None else f"{self.unit} {self.lines[row]}"
        return f"{self.source}, {place}"


@dataclass(frozen=True)
class Dataset:
    """Features and targets of the same rows. `ids` holds columns that are only carried along.

    `schema` says how a file was read. `weights` are the row weights, if the file gave any.
    `absent` names the training targets that a later file has no column for, though it has others.
    """

    features: Table
    targets: Table
    ids: dict[str, np.ndarray] = field(default_factory=dict)
    schema: "Schema | None" = None
    weights: np.ndarray | None = None
    absent: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.features)

    def take(self, rows: np.ndarray | slice) -> "Dataset":
        ids = {name: values[rows] for name, values in self.ids.items()}
        weights = None if self.weights is None else self.weights[rows]
        features, targets = self.features.take(rows), self.targets.take(rows)
        return replace(self, features=features, targets=targets, ids=ids, weights=weights)

    def check_scorable(self) -> None:
        """A score on fewer targets would pass for a better one."""
        if self.absent:
            raise InputError(
                f"{self.targets.source} has target columns, but not {self.absent[0]!r}. Add it, "
                "with ? in every row if it is unknown."
            )
