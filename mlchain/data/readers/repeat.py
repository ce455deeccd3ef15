"""Read a test or prediction file into the columns of the training data."""

from dataclasses import replace

import numpy as np

from mlchain.data.options import ReadOptions
from mlchain.data.readers import tags
from mlchain.data.readers.cells import CellReader, as_strings, matches
from mlchain.data.readers.decimals import find_decimal
from mlchain.data.readers.labels import find_columns, positions_of
from mlchain.data.readers.roles import is_named_id, read_ids
from mlchain.data.readers.sources import Source
from mlchain.data.schema import Schema
from mlchain.data.table import Dataset, Table, to_dense
from mlchain.errors import InputError


def repeat_roles(source: Source, like: Schema, options: ReadOptions) -> Dataset:
    feature_names = [column.name for column in like.features]
    target_names = [column.name for column in like.targets]
    table = source.table
    if not table.named or not (like.named or set(feature_names) <= set(table.names)):
        table = _renamed(table, dict(enumerate(_names_by_position(source, like))))
    labels_and_ids = set(find_columns(table, [*like.label_columns, *like.ids]).values())
    if len(labels_and_ids) == len(table.columns) and not find_columns(table, feature_names):
        like, feature_names = replace(like, features=()), []  # only `given` can use such a file
    features = positions_of(table, feature_names, "the model")
    tag_column = find_columns(table, like.label_columns).get(like.tag_column or "")
    found = find_columns(table, target_names) if tag_column is None else {}
    taken = set(features)  # a tag may share its name with a feature
    wanted = list(zip(features, like.features, strict=True))
    found = {name: position for name, position in found.items() if position not in taken}
    targets = [(found[c.name], c) for c in like.targets if c.name in found]
    taken |= {position for position, _ in targets}
    table = _renamed(table, {position: column.name for position, column in (*wanted, *targets)})
    source = replace(source, table=table)

    numeric = [position for position, column in (*wanted, *targets) if column.kind == "number"]
    decimal = options.decimal or find_decimal(source, numeric)
    reader = CellReader(table, decimal, options.date_format or like.date_format)
    feature_table = source.read(wanted, reader)
    # A tag column that is empty throughout is waiting to be filled in.
    if tag_column is None or not matches(as_strings(source.cells(tag_column)), ".").any():
        target_table = _with_absent(source.read(targets, reader), like)
    else:
        cells = source.cells(tag_column)
        separator = options.tag_separator or tags.repeat_separator(cells, table, like)
        lists = tags.split(cells, separator)
        target_table = tags.expand(lists, table, target_names, like.label_names)
    ids = set(find_columns(table, like.ids).values())
    if options.id is None:
        spare = set(range(len(table.columns))) - taken - {tag_column}
        ids |= {position for position in spare if is_named_id(source, position)}
    else:
        ids |= set(positions_of(table, [n for n in options.id if n not in like.ids], "data.id"))
    absent = tuple(name for name in target_names if found and name not in found)
    carried = read_ids(source, sorted(ids))
    return Dataset(feature_table, target_table, carried, like, source.weights, absent)


def _names_by_position(source: Source, like: Schema) -> list[str]:
    features = [column.name for column in like.features]
    targets = [column.name for column in like.targets]
    width, name = len(source.table.columns), source.table.source
    if source.labels:
        found = (width - abs(source.labels), abs(source.labels))
        if found != (len(features), len(targets)):
            raise InputError(
                f"{name} has {found[0]} features and {found[1]} labels, but the model was trained "
                f"on {len(features)} and {len(targets)}."
            )
        return targets + features if source.labels > 0 else features + targets
    labels = set(like.label_columns)
    for names in (like.file_columns, [n for n in like.file_columns if n not in labels], features):
        if len(names) == width:
            return names
    raise InputError(
        f"{name} has {width} columns, which are matched by position. The model needs its "
        f"{len(features)} features, or all {len(like.file_columns)} columns of the training data."
    )


def _renamed(table: Table, names: dict[int, str]) -> Table:
    columns, texts = list(table.columns), dict(table.texts)
    for position, name in names.items():
        column = columns[position]
        if column.name != name:
            columns[position] = replace(column, name=name)
            if column.kind == "text":
                texts[name] = table.texts[column.name]
    return replace(table, columns=tuple(columns), texts=texts, named=True)


def _with_absent(present: Table, like: Schema) -> Table:
    """All the training targets, with NaN for those that the file lacks."""
    if len(present.columns) == len(like.targets):
        return present
    own = {column.name: column for column in present.columns}
    columns = tuple(own.get(column.name, column) for column in like.targets)
    values = np.broadcast_to(np.nan, (len(present), len(columns)))  # takes no memory
    if own:
        values = values.copy()
        values[:, [column.name in own for column in columns]] = to_dense(present.values)
    texts = {c.name: np.full(len(present), "", object) for c in columns if c.kind == "text"}
    return replace(present, values=values, columns=columns, texts=texts | present.texts)
