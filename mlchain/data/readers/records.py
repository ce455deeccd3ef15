"""Parquet, JSON Lines and JSON arrays of records."""

import json
from dataclasses import replace
from itertools import chain
from operator import methodcaller
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mlchain.data.options import ReadOptions
from mlchain.data.readers.cells import tidy
from mlchain.data.readers.content import Content
from mlchain.data.readers.sources import Untyped
from mlchain.errors import InputError

_TAGS = pa.large_list(pa.large_string())


def read_parquet(content: Content) -> Untyped:
    from pyarrow import parquet

    try:
        table = parquet.ParquetFile(pa.BufferReader(content.data)).read()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{content.name} cannot be read as Parquet: {error}") from error
    return from_arrow(table, content.name, np.arange(len(table)))


def from_arrow(table: pa.Table, name: str, rows: np.ndarray) -> Untyped:
    """`rows` are the rows' numbers in the file."""
    columns = [cells.combine_chunks() for cells in table.columns]
    source = _source(list(zip(table.column_names, columns, strict=True)), name, rows)
    return replace(source, table=replace(source.table, unit="row"))


def read_json(content: Content, options: ReadOptions) -> Untyped:
    """Arrow's own reader rounds long ids, rewrites dates, and cannot place a stray word."""
    text, lines = content.text(options.encoding), None
    if not text.lstrip().startswith("["):
        rows = pc.utf8_trim_whitespace(pa.array(text.split("\n"), pa.large_string()))
        filled = pc.not_equal(rows, "")
        lines = np.flatnonzero(np.asarray(filled)) + 1
        text = "[" + ",\n".join(rows.filter(filled).to_pylist()) + "]"
    try:
        records = json.loads(text)
    except json.JSONDecodeError as error:
        line = error.lineno if lines is None else lines[min(error.lineno, len(lines)) - 1]
        problem = error.msg.removesuffix(" at")
        raise InputError(f"{content.name}, line {line}: not valid JSON. {problem}.") from error
    except (RecursionError, ValueError) as error:
        raise InputError(f"{content.name} cannot be read as JSON: {error}.") from error
    if set(map(type, records)) != {dict} or (lines is not None and len(lines) != len(records)):
        raise InputError(f"{content.name} must hold one {{...}} record a line, or a list of them.")
    return _source(_record_columns(records), content.name, lines)


def _record_columns(records: list[dict[str, Any]]) -> list[tuple[str, pa.Array]]:
    names = dict.fromkeys(chain.from_iterable(records))
    return [(name, _array(list(map(methodcaller("get", name), records)))) for name in names]


def _array(values: list[Any]) -> pa.Array:
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError):  # mixed types: spelled out, as in a CSV file
        if any(isinstance(value, list) for value in values):
            lists = [v if isinstance(v, list) or v is None else [v] for v in values]
            return pa.array([tags and list(map(str, tags)) for tags in lists], _TAGS)
        return pa.array([None if value is None else str(value) for value in values])


def _source(fields: list[tuple[str, pa.Array]], source: str, lines: np.ndarray | None) -> Untyped:
    flat = [pair for name, cells in fields for pair in _flatten(name, cells)]
    return Untyped.of([cells for _, cells in flat], [name for name, _ in flat], source, lines)


def _flatten(name: str, cells: pa.Array) -> list[tuple[str, pa.Array]]:
    """A nested record gives `name.field`, and a list of floats, an embedding, gives `name[i]`."""
    kind, types = cells.type, pa.types
    if types.is_dictionary(kind):
        return _flatten(name, cells.dictionary_decode())
    if types.is_struct(kind):
        parts = zip(kind, cells.flatten(), strict=True)
        return [pair for f, part in parts for pair in _flatten(f"{name}.{f.name}", part)]
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        sizes = pc.list_value_length(cells).drop_null().unique().to_pylist()
        if types.is_floating(kind.value_type) and len(sizes) == 1:
            return [(f"{name}[{i}]", pc.list_element(cells, i)) for i in range(sizes[0])]
        kind = _TAGS
    elif types.is_date(kind):
        kind = pa.timestamp("s")
    elif types.is_decimal(kind):
        kind = pa.float64()
    elif types.is_boolean(kind):
        kind = pa.int8()
    elif not (types.is_integer(kind) or types.is_floating(kind) or types.is_timestamp(kind)):
        kind = pa.large_string()
    try:
        cells = cells.cast(kind)
    except pa.ArrowException:
        return [(name, cells)]  # refused only if it is used
    return [(name, tidy(cells) if kind == pa.large_string() else cells)]
