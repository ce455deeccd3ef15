"""Predictions as CSV, Parquet or JSON Lines."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mlchain.atomic import staged
from mlchain.errors import InputError

SUFFIXES = (".csv", ".tsv", ".parquet", ".jsonl", ".ndjson")
_CELLS_AT_ONCE = 1 << 20


def check_output(path: str | Path) -> Path:
    """Refuse a path that `write_predictions` cannot write, before any work is done."""
    path = Path(path).expanduser()
    if path.suffix.lower() not in SUFFIXES or path.is_dir():
        raise InputError(f"The output {path} must be a file that ends in {', '.join(SUFFIXES)}.")
    return path


def write_predictions(path: str | Path, *parts: Any, **options: Any) -> None:
    """Write the `prediction_table` of the same arguments, whole or not at all."""
    write_tables(path, [prediction_table(path, *parts, **options)])


def prediction_table(
    path: str | Path,
    columns: Mapping[str, np.ndarray],
    ids: Mapping[str, np.ndarray] | None = None,
    *,
    tags: str | None = None,
    tag_separator: str | None = None,
    more: Mapping[str, np.ndarray] | None = None,
    probabilities: Mapping[str, np.ndarray] | None = None,
    ranked: Sequence[str] = (),
) -> pa.Table:
    """One row per input row, for the format that the suffix of `path` names.

    `columns` maps each label's name to its N predictions, written as their dtype has them:
    integers or booleans as 0/1, floats, or class names. With `tags`, the labels that are on go
    into one column of that name instead. `ids` come first. Then follow `more` columns, where
    an `[N, first labels]` array is written as tags, and `probabilities`, each as `p(name)`.
    With `ranked`, the names of all labels, `columns` instead hold some of those names.
    """
    path = check_output(path)
    suffix = path.suffix.lower()
    fields = [(name, _array(values)) for name, values in (ids or {}).items()]

    def as_tags(labels: Mapping[str, np.ndarray]) -> pa.Array:
        lists = _name_lists(labels) if ranked else _tag_lists(labels)
        if suffix not in (".csv", ".tsv"):
            return lists
        separator = tag_separator or next(
            (mark for mark in ";|," if not any(mark in name for name in ranked or columns)), "\n"
        )
        # With the space, a spreadsheet that splits at the separator still sees no formula.
        separator += "" if separator[-1].isspace() else " "
        return pc.binary_join(lists, _text(separator))

    if tags is None:
        fields += [(name, _array(values)) for name, values in columns.items()]
    else:
        fields.append((tags, as_tags(columns)))
    for name, values in (more or {}).items():
        sets = dict(zip(columns, values.T, strict=False)) if values.ndim == 2 else None
        fields.append((name, as_tags(sets) if sets else _array(values)))
    fields += [(f"p({name})", _array(values)) for name, values in (probabilities or {}).items()]
    names = [name for name, _ in fields]
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise InputError(f"The output would have two columns called {twice!r}. Rename the id.")
    return pa.table(dict(fields))


def write_tables(path: str | Path, tables: Iterable[pa.Table]) -> int:
    """Write tables with the same columns as one file, whole or not at all, and count the rows."""
    path, rows, schema = check_output(path), 0, None
    suffix = path.suffix.lower()
    try:
        with staged(path) as temporary, temporary.open("wb") as file, ExitStack() as stack:
            for table in tables:
                is_first, schema = schema is None, schema or table.schema
                if table.schema.names != schema.names:
                    raise InputError("The input files have different id columns. Set data.id.")
                if suffix == ".parquet":
                    from pyarrow import parquet

                    if is_first:
                        writer = stack.enter_context(parquet.ParquetWriter(file, schema))
                    writer.write_table(table.cast(schema))
                elif suffix in (".csv", ".tsv"):
                    file.writelines(_csv(table, "," if suffix == ".csv" else "\t", is_first))
                else:
                    file.writelines(_json_lines(table))
                rows += len(table)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
    return rows


def _array(values: np.ndarray) -> pa.Array:
    values = np.asarray(values)
    array = pa.array(values.astype(np.int8) if values.dtype == bool else values, from_pandas=True)
    return array.cast(pa.large_string()) if pa.types.is_string(array.type) else array


def _text(value: str) -> pa.Scalar:
    return pa.scalar(value, pa.large_string())


def _join(*parts: pa.Array | str, separator: str = "") -> pa.Array:
    scalars = [_text(part) if isinstance(part, str) else part for part in parts]
    return pc.binary_join_element_wise(*scalars, _text(separator))


def _tag_lists(columns: Mapping[str, np.ndarray]) -> pa.Array:
    on = [np.flatnonzero(values) for values in columns.values()]
    rows = np.concatenate(on)
    labels = np.repeat(np.arange(len(on)), [len(some) for some in on])
    counts = np.bincount(rows, minlength=len(next(iter(columns.values()))))
    names = pa.array(list(columns), pa.large_string()).take(labels[rows.argsort(kind="stable")])
    return pa.LargeListArray.from_arrays(np.append(0, counts.cumsum()), names)


def _name_lists(columns: Mapping[str, np.ndarray]) -> pa.Array:
    names = np.column_stack(list(columns.values()))
    starts = np.arange(0, names.size + 1, len(columns))
    return pa.LargeListArray.from_arrays(starts, pa.array(names.ravel(), pa.large_string()))


def _batches(table: pa.Table) -> list[pa.RecordBatch]:
    return table.to_batches(max(1024, _CELLS_AT_ONCE // table.num_columns))


def _lines(rows: pa.Array) -> pa.Buffer:
    whole = pa.LargeListArray.from_arrays([0, len(rows)], _join(rows, "\n"))
    return pc.binary_join(whole, _text(""))[0].as_buffer()


def _csv(table: pa.Table, delimiter: str, with_header: bool) -> Iterator[bytes | pa.Buffer]:
    # Arrow's own writer quotes either every string or none.
    header = _csv_cells(pa.array(table.column_names, pa.large_string())).to_pylist()
    if with_header:
        yield f"{delimiter.join(header)}\n".encode()
    for batch in _batches(table):
        rows = _join(*map(_csv_cells, batch.columns), separator=delimiter)
        yield _lines(pc.if_else(pc.equal(rows, ""), _text('""'), rows))  # a blank line is no row


def _csv_cells(values: pa.Array) -> pa.Array:
    cells = values.cast(pa.large_string()).fill_null("")
    if not pa.types.is_large_string(values.type):
        return cells
    # A leading apostrophe keeps a spreadsheet from running the cell as a formula.
    formula = pc.and_not(
        pc.match_substring_regex(cells, r"^\s*[=+\-@]"),
        pc.match_substring_regex(cells, r"^-\d+(\.\d+)?([eE][-+]?\d+)?$"),
    )
    cells = pc.if_else(formula, _join("'", cells), cells)
    quoted = _join('"', pc.replace_substring(cells, '"', '""'), '"')
    return pc.if_else(pc.match_substring_regex(cells, '[",;\t\r\n]'), quoted, cells)


def _json_lines(table: pa.Table) -> Iterator[pa.Buffer]:
    keys = [f"{json.dumps(name, ensure_ascii=False)}: " for name in table.column_names]
    for batch in _batches(table):
        pairs = [_join(k, _json_values(v)) for k, v in zip(keys, batch.columns, strict=True)]
        yield _lines(_join("{", _join(*pairs, separator=", "), "}"))


def _json_values(values: pa.Array) -> pa.Array:
    if pa.types.is_large_list(values.type):
        offsets = values.offsets.to_numpy()
        items = pa.LargeListArray.from_arrays(offsets - offsets[0], _json_values(values.flatten()))
        return _join("[", pc.binary_join(items, _text(", ")), "]")
    if pa.types.is_floating(values.type):
        values = pc.if_else(pc.is_finite(values), values, None)
    cells = values.cast(pa.large_string())
    if not pa.types.is_floating(values.type) and not pa.types.is_integer(values.type):
        cells = pc.replace_substring(pc.replace_substring(cells, "\\", "\\\\"), '"', '\\"')
        if pc.any(pc.match_substring_regex(cells, r"[\x00-\x1f]")).as_py():
            for code in range(32):
                cells = pc.replace_substring(cells, chr(code), f"\\u{code:04x}")
        cells = _join('"', cells, '"')
    return cells.fill_null("null")
