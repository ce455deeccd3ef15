"""How a training file was read, so that later files are read the same way."""

from dataclasses import asdict, dataclass
from typing import Any

from mlchain.data.table import Column
from mlchain.errors import InputError


@dataclass(frozen=True)
class Schema:
    """The columns of the training data and their roles.

    `layout` is every column of the file in order, for matching files by position. `tag_column` is
    the one column that the targets were expanded from. `label_names` are what label ids stand for.
    With `named=False`, as for a model fitted on arrays, files are matched by position.

    >>> schema = Schema(features=(Column("size"),), targets=(Column("sport"), Column("news")))
    >>> Schema.from_json(schema.to_json()) == schema
    True
    """

    features: tuple[Column, ...]
    targets: tuple[Column, ...]
    named: bool = True
    ids: tuple[str, ...] = ()
    layout: tuple[str, ...] = ()
    tag_column: str | None = None
    tag_separator: str | None = None
    label_names: tuple[str, ...] = ()
    index_base: int | None = None
    date_format: str | None = None

    @property
    def label_columns(self) -> list[str]:
        """The columns of a file that hold the labels."""
        if self.tag_column is not None:
            return [self.tag_column]
        return [column.name for column in self.targets]

    @property
    def file_columns(self) -> list[str]:
        return list(self.layout) or [column.name for column in self.features] + self.label_columns

    def to_json(self) -> dict[str, Any]:
        """Plain data that `json.dumps` takes."""
        return asdict(self)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Schema":
        try:
            fields: dict[str, Any]
            fields = {k: tuple(v) if isinstance(v, list) else v for k, v in data.items()}
            for role in ("features", "targets"):
                fields[role] = tuple(
                    Column(c["name"], c["kind"], tuple(c["categories"])) for c in data[role]
                )
            return cls(**fields)
        except (AttributeError, KeyError, TypeError) as error:
            raise InputError(f"The saved description of the columns is damaged: {error}") from error
