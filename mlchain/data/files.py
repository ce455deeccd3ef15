"""Read a data set from a file of any supported format."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from mlchain.data.options import ReadOptions
from mlchain.data.readers.content import Content, load
from mlchain.data.readers.labels import Labels, names_or_count
from mlchain.data.schema import Schema
from mlchain.data.table import Dataset
from mlchain.errors import InputError

if TYPE_CHECKING:
    from mlchain.data.readers.sources import Source

__all__ = ["ReadOptions", "Schema", "read_dataset"]


def read_dataset(
    path: str | Path, labels: Labels = None, *, like: Schema | None = None, **options: Any
) -> Dataset:
    """Read features and targets from a file, plain or compressed. Its suffix names the format.

    `labels` is a Mulan XML file, a list of column names, one column name, or a count (n for the
    first n columns, -n for the last n). None takes what the file says. With `like`, the `schema`
    of a training set, the file is read into that set's columns, and labels that it lacks are NaN.
    `options` are the fields of `ReadOptions`.
    """
    # Readers are imported on use: they load Arrow, which a model fitted on arrays never needs.
    from mlchain.data.readers.repeat import repeat_roles
    from mlchain.data.readers.roles import assign_roles

    settings, content = ReadOptions.of(**options), load(path)
    if like is not None:
        return repeat_roles(_columns(content, settings), like, settings)
    chosen = names_or_count(labels)
    return assign_roles(_columns(content, settings), chosen, settings)


def _columns(content: Content, options: ReadOptions) -> "Source":
    if content.suffix == ".arff":
        from mlchain.data.readers.arff import read_arff

        return read_arff(content, options)
    raise InputError(f"{content.name}: the suffix {content.suffix!r} names no known format.")
