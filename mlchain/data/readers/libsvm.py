"""LIBSVM multi-label files, with or without the extreme-classification header line."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array, vstack

from mlchain.data.options import ReadOptions
from mlchain.data.readers import tags
from mlchain.data.readers.content import Content
from mlchain.data.readers.labels import read_label_names
from mlchain.data.readers.sources import MAX_COLUMNS, check_width
from mlchain.data.readers.tokens import Tokens, blocks
from mlchain.data.schema import Schema
from mlchain.data.table import Column, Dataset, Table
from mlchain.errors import InputError

HEADER = re.compile(r"\s*(\d+)[ \t]+(\d+)[ \t]+(\d+)[ \t]*$", re.MULTILINE)


def looks_like_libsvm(content: Content) -> bool:
    head = content.data[:4096].replace(b"\0", b"").replace(b"\r", b"\n")
    return bool(
        re.search(rb"(?m)^(\d+(, ?\d+)*+[ \t])?[ \t]*\d+:[-+.\deE]+([ \t]+[\d#]|\s*$)", head)
    )


def without_comments(text: str) -> str:
    return re.sub(r"#.*", "", text) if "#" in text else text


def read_libsvm(content: Content, options: ReadOptions, like: Schema | None) -> Dataset:
    text = without_comments(content.text(options.encoding))
    header = HEADER.match(text)
    rows, width, count = map(int, header.groups()) if header else (None, None, None)
    check_width(max(width or 0, count or 0), content.name)
    place, labels = _rows(text, header.end() if header else 0, rows, content.name)
    values = csr_array(place.values)
    del text
    if like is None and not (values.nnz and len(labels.flatten())):
        raise InputError(f"{content.name} has no rows with labels and features.")

    base = _index_base(values, width, options, like, content.name)
    needed = len(like.features) if like else width or values.shape[1] - base
    # Past a training file without a header, new indices are features that training never saw.
    is_open = like is not None and like.index_base is not None and width is None
    if like and width not in (None, needed):
        raise InputError(f"{content.name} has {width} features, but the model needs {needed}.")
    outside = (values.indices < base) | (values.indices >= base + needed)
    if outside.any() and not is_open:
        row = np.searchsorted(values.indptr, outside.argmax(), "right") - 1
        raise InputError(
            f"{place.locate(int(row))}: the index {values.indices[outside.argmax()]} is not "
            f"from {base} to {base + needed - 1}. Check data.index_base."
        )
    values.eliminate_zeros()
    values.resize(len(place), max(values.shape[1], base + needed))
    columns = (
        _feature_columns(like, content.name)
        if like
        else tuple(Column(f"x{i}") for i in range(needed))
    )
    features = replace(place, values=values[:, base : base + needed], columns=columns)
    if like:
        return Dataset(features, _targets_like(labels, place, like), {}, like)

    names, ids = read_label_names(options.label_names), labels.flatten().to_numpy()
    if count is not None and ids.max() >= count:
        raise InputError(f"{content.name} declares {count} labels, but uses the id {ids.max()}.")
    known = names or map(str, range(count) if count else range(min(ids.min(), 1), ids.max() + 1))
    targets = tags.expand(labels, place, list(known), names)
    if options.classes and targets.values.sum(1).max() == 1:
        targets = _as_classes(targets)
    schema = Schema(columns, targets.columns, named=False, label_names=names, index_base=base)
    return Dataset(features, targets, {}, schema)


def _rows(text: str, start: int, declared: int | None, source: str) -> tuple[Table, pa.Array]:
    """The values by raw index, and the lists of label ids."""
    parts = [_parse(Tokens(run, ",:", source, line)) for run, line in blocks(text, start)]
    matrices, lists = zip(*parts, strict=True)
    width = max(matrix.shape[1] for matrix in matrices)
    for matrix in matrices:
        matrix.resize(matrix.shape[0], width)
    values, labels = vstack(matrices, format="csr"), pa.concat_arrays(lists)
    del parts, matrices
    lines = np.flatnonzero(np.diff(values.indptr) + np.diff(labels.offsets))
    if declared is not None and declared != len(lines):
        # A row without labels or features is an empty line, which only a header can vouch for.
        if not lines.max(initial=0) <= declared < len(labels) - 1:
            raise InputError(f"{source} declares {declared} rows, but {len(lines)} follow.")
        lines = np.arange(1, declared + 1)
    numbers = lines + text.count("\n", 0, start) + 1
    return Table(values[lines], (), {}, False, source, numbers), labels.take(lines)


def _parse(tokens: Tokens) -> tuple[csr_array, pa.Array]:
    """One row for every line, empty or not."""
    is_index = tokens.bytes[tokens.ends] == ord(":")
    is_value = tokens.bytes[tokens.starts - 1] == ord(":")
    is_label = ~is_index & ~is_value
    counts = np.diff(tokens.bounds)
    follows = np.ones(len(is_label), bool)
    follows[tokens.bounds[:-1][counts > 0]] = False
    broken = (is_index & (is_value | ~np.roll(is_value & follows, -1))) | (
        is_value & ~np.roll(is_index, 1)
    )
    broken |= is_label & follows & ~np.roll(is_label, 1)
    if broken.any():
        line = tokens.line_at(tokens.starts[broken.argmax()])
        tokens.refuse(line, "expected labels such as 0,3 and then index:value pairs")
    lines, bounds = np.arange(len(counts)), tokens.bounds
    at_labels, at_indices = np.flatnonzero(is_label), np.flatnonzero(is_index)
    ids, indices = (
        _whole(tokens, at_labels, "label id"),
        _whole(tokens, at_indices, "feature index"),
    )
    numbers = tokens.cast(at_indices + 1, "float64", lambda _: "is not a finite number")
    parts = (numbers, indices, np.searchsorted(at_indices, bounds).astype(np.int32))
    values = tokens.sparse_rows(lines, parts, int(indices.max(initial=0)) + 1)
    return values, pa.LargeListArray.from_arrays(np.searchsorted(at_labels, bounds), ids)


def _whole(tokens: Tokens, chosen: np.ndarray, what: str) -> np.ndarray:
    problem = f"is not a {what}, a whole number from 0 to {MAX_COLUMNS:,}"
    numbers = tokens.cast(chosen, "int32", lambda _: problem)
    if (outside := (numbers < 0) | (numbers > MAX_COLUMNS)).any():
        tokens.refuse_token(chosen[outside.argmax()], problem)
    return numbers


def _index_base(
    values: csr_array, width: int | None, options: ReadOptions, like: Schema | None, source: str
) -> int:
    for given in (options.index_base, like and like.index_base):
        if isinstance(given, int):
            return given
    if (values.indices == 0).any():
        return 0
    if values.shape[1] - 1 == (len(like.features) if like else width):
        return 1
    if width is not None or like is None:
        return int(width is None)
    raise InputError(
        f"{source} does not show whether its feature indices begin at 0 or 1. Set data.index_base."
    )


def _feature_columns(like: Schema, source: str) -> tuple[Column, ...]:
    for column in like.features:
        if column.kind != "number" and column.categories != ("0", "1"):
            raise InputError(
                f"{source} holds only numbers, but the model's column {column.name!r} is a "
                f"{column.kind} column. Give a file with named columns."
            )
    return like.features


def _as_classes(labels: Table) -> Table:
    """Each row's one label as its class, which is not observed in a row that has none."""
    counts = labels.values.sum(1)
    if counts.max() > 1:
        place = labels.locate(int((counts > 1).argmax()))
        raise InputError(f"{place}: the row has several labels, but the model takes one class.")
    codes = np.where(counts == 1, labels.values @ np.arange(len(labels.columns)), np.nan)
    column = Column("class", "category", tuple(labels.names))
    return replace(labels, values=codes[:, None], columns=(column,))


def _targets_like(labels: pa.Array, place: Table, like: Schema) -> Table:
    names = [column.name for column in like.targets]
    if not len(labels.flatten()):  # a file to predict on: its labels are unknown, not absent
        return replace(
            place, values=np.broadcast_to(np.nan, (len(place), len(names))), columns=like.targets
        )
    if like.index_base is not None and (known := like.targets[0].categories):
        return _as_classes(tags.expand(labels, place, known, like.label_names))
    by_position = () if like.index_base is not None or all(map(str.isdecimal, names)) else names
    return tags.expand(labels, place, names, like.label_names or by_position)
