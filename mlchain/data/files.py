"""Read a data set from a file of any supported format."""

from dataclasses import replace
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

_DELIMITED = (".csv", ".tsv", ".tab")
_LIBSVM = (".svm", ".libsvm", ".svmlight")
_ANY_TEXT = (".txt", ".dat", ".data", ".train", ".test", ".t", "")  # delimited or LIBSVM
_EXCEL = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
JSON = (".jsonl", ".ndjson", ".json")
PARQUET = (".parquet", ".pq")
_ARRAYS = (".npy", ".npz")
TABLES = _DELIMITED + _ANY_TEXT
TEXTS = (*TABLES, *_LIBSVM, *JSON, ".arff")


def read_dataset(
    path: str | Path, labels: Labels = None, *, like: Schema | None = None, **options: Any
) -> Dataset:
    """Read features and targets from a file, plain or compressed. Its suffix names the format.

    `labels` is a Mulan XML file, a list of column names, one column name, or a count (n for the
    first n columns, -n for the last n). None takes what the file says. With `like`, the `schema`
    of a training set, the file is read into that set's columns, and labels that it lacks are NaN.
    For a NumPy or SciPy file, `labels` may be a second such file. A folder holds Parquet files.
    `options` are the fields of `ReadOptions`.
    """
    settings, folder = ReadOptions.of(**options), Path(path).expanduser()
    if not folder.is_dir():
        return read_content(load(path), labels, like, settings)
    from mlchain.data.readers.repeat import repeat_roles
    from mlchain.data.readers.roles import assign_roles
    from mlchain.data.shards import Shards

    source = Shards(folder).whole()
    if like:
        return repeat_roles(source, like, settings)
    return assign_roles(source, names_or_count(labels), settings)


def read_content(
    content: Content, labels: Labels, like: Schema | None, settings: ReadOptions
) -> Dataset:
    # Readers are imported on use: they load Arrow, which a model fitted on arrays never needs.
    from mlchain.data.readers import libsvm
    from mlchain.data.readers.repeat import repeat_roles
    from mlchain.data.readers.roles import assign_roles

    chosen = names_or_count(labels) if like is None else None
    if is_libsvm(content, chosen, settings):
        if chosen is not None:
            raise InputError(f"{content.name} is LIBSVM, with its own labels. Unset data.labels.")
        return libsvm.read_libsvm(content, settings, like)
    settings = options_like(content, settings, like)
    labels_file = None
    if content.suffix in _ARRAYS and isinstance(labels, str | Path) and _is_array(labels):
        labels_file, chosen = str(labels), None
    expected = like.file_columns if like else chosen if isinstance(chosen, list) else []
    source = read_columns(content, settings, expected, labels_file)
    return repeat_roles(source, like, settings) if like else assign_roles(source, chosen, settings)


def is_libsvm(content: Content, labels: list[str] | int | None, options: ReadOptions) -> bool:
    from mlchain.data.readers.libsvm import looks_like_libsvm

    is_open = content.suffix in _ANY_TEXT and labels is None and options.delimiter is None
    return content.suffix in _LIBSVM or (is_open and looks_like_libsvm(content))


def options_like(content: Content, options: ReadOptions, like: Schema | None) -> ReadOptions:
    is_plain_text = like and not like.named and [c.kind for c in like.features] == ["text"]
    if is_plain_text and content.suffix != ".csv":  # its commas divide nothing
        return replace(options, delimiter=options.delimiter or "\t")
    return options


def _is_array(path: str | Path) -> bool:
    return any(suffix.lower() in _ARRAYS for suffix in Path(path).suffixes)


def read_columns(
    content: Content, options: ReadOptions, expected: list[str], labels_file: str | None = None
) -> "Source":
    if content.suffix == ".arff":
        from mlchain.data.readers.arff import read_arff

        return read_arff(content, options)
    if content.suffix in TABLES:
        from mlchain.data.readers.delimited import read_delimited

        return read_delimited(content, options, expected)
    if content.suffix in _EXCEL:
        from mlchain.data.readers.excel import read_excel

        return read_excel(content, options, expected)
    if content.suffix in JSON + PARQUET:
        from mlchain.data.readers.records import read_json, read_parquet

        return read_json(content, options) if content.suffix in JSON else read_parquet(content)
    if content.suffix in _ARRAYS:
        from mlchain.data.readers.matrices import read_matrices

        return read_matrices(content, labels_file)
    raise InputError(
        f"{content.name}: the suffix {content.suffix!r} names no known format. Use .arff, .csv, "
        ".tsv, .xlsx, .parquet, .jsonl, .svm, .npy or .npz."
    )
