"""Make each column of a training file a feature, a label or an id."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from mlchain.data.options import ReadOptions
from mlchain.data.readers import tags
from mlchain.data.readers.cells import (
    GAPS,
    NUMBER,
    CellReader,
    as_strings,
    kind_of,
    matches,
    plain_numbers,
    without,
)
from mlchain.data.readers.decimals import find_decimal
from mlchain.data.readers.labels import (
    find_columns,
    label_positions,
    positions_of,
    read_label_names,
)
from mlchain.data.readers.sources import Source, Typed, Untyped, place_name
from mlchain.data.schema import Schema
from mlchain.data.table import Column, Dataset, Table
from mlchain.data.targets import TRUTH
from mlchain.errors import InputError

_ID_NAMES = ("id", "unnamed: 0", "__index_level_0__")  # the last two are a data frame's row index


def assign_roles(source: Source, labels: list[str] | int | None, options: ReadOptions) -> Dataset:
    table, names = source.table, source.table.names
    if not len(table):
        raise InputError(f"{table.source} has no rows of data.")
    chosen = {
        role: positions_of(table, getattr(options, role) or (), f"data.{role}")
        for role in ("id", "ignore", "text", "category")
    }
    forced: dict[int, Column] = {p: Column(names[p], "text") for p in chosen["text"]}
    forced |= {p: Column(names[p], "category") for p in chosen["category"]}
    if options.features is False and labels is None:
        others = {*chosen["id"], *chosen["ignore"]}
        labels = [n for p, n in enumerate(names) if p not in others and not is_named_id(source, p)]
    targets = label_positions(table, source.labels if labels is None else labels)
    if isinstance(labels, int):
        _refuse_counted(source, targets, {*chosen["id"], *chosen["ignore"]})
    taken = {*targets, *chosen["ignore"], *chosen["id"]}
    rest = [position for position in range(len(names)) if position not in taken]
    ids = chosen["id"]
    if options.id is None:
        ids = [p for p in rest if p not in forced and is_named_id(source, p)]
        codes = [p for p in rest if p not in forced and p not in ids and _holds_codes(source, p)]
        if len(ids) + len(codes) < len(rest):
            ids = sorted(ids + codes)
    features = [position for position in rest if position not in ids]
    if options.features is False:
        features = []
    elif not features:
        raise InputError(
            f"{table.source} has no feature column beside its labels and ids. To learn from the "
            "labels alone, set data.features=false."
        )
    find_columns(table, [names[p] for p in (*features, *targets, *ids)])  # refuses a repeated name

    decimal = options.decimal or find_decimal(source, [p for p in features if p not in forced])
    is_tags = len(targets) == 1 and targets[0] not in forced
    is_tags = is_tags and _holds_tags(source, targets[0], decimal, options)
    if is_tags and options.classes and not _is_declared_tags(source, targets[0], options):
        is_tags, forced[targets[0]] = False, Column(names[targets[0]], "category")
    if not is_tags:
        decimal = decimal or find_decimal(source, targets)
    reader = CellReader(table, decimal, options.date_format)
    feature_table = source.read([(p, forced.get(p)) for p in features], reader)
    if isinstance(source, Untyped):
        _refuse_total(source, feature_table)
        feature_table = _without_empty(feature_table)
    separator, label_names = None, read_label_names(options.label_names)
    if is_tags:
        cells = source.cells(targets[0])
        separator = options.tag_separator or tags.find_separator(cells, table)
        target_table = tags.expand(tags.split(cells, separator), table, (), label_names)
        if not target_table.columns:
            raise InputError(f"{table.source}: column {names[targets[0]]!r} holds no tags.")
    else:
        target_table = source.read([(p, forced.get(p)) for p in targets], reader)
        if padded := _padded_codes(source, targets, target_table):
            forced |= {p: Column(names[p], "category") for p in padded}
            target_table = source.read([(p, forced.get(p)) for p in targets], reader)
        _refuse_ticks(source, targets)
    schema = Schema(
        feature_table.columns,
        target_table.columns,
        named=table.named,
        ids=tuple(names[p] for p in ids),
        layout=tuple(names),
        tag_column=names[targets[0]] if is_tags else None,
        tag_separator=separator,
        label_names=label_names,
        date_format=reader.date_format,
    )
    return Dataset(feature_table, target_table, read_ids(source, ids), schema, source.weights)


def read_ids(source: Source, positions: list[int]) -> dict[str, np.ndarray]:
    """Strings as the file spells them, so that 007 stays 007."""
    names = source.table.names
    return {
        names[p]: as_strings(source.cells(p)).fill_null("").to_numpy(zero_copy_only=False)
        for p in positions
    }


def is_named_id(source: Source, position: int) -> bool:
    column = source.table.columns[position]
    unnamed_index = position == 0 and source.table.named and column.name == place_name(0)
    if column.name.lower() not in _ID_NAMES and not unnamed_index:
        return False
    # In a bag of words, "id" is a word like any other.
    if sparse.issparse(source.table.values) and column.kind != "text":
        return False
    cells = as_strings(source.cells(position))
    if unnamed_index:
        return len(cells.unique()) == len(cells)
    return len(cells) <= 2 or not matches(cells.unique(), "^[01]$").all()


def _holds_codes(source: Source, position: int) -> bool:
    """Whether each row has a code of its own, such as `eebbqej`: nothing can be learned from it."""
    if isinstance(source, Typed) and source.table.columns[position].kind != "text":
        return False
    cells = source.cells(position)
    if len(cells) < 20 or not pa.types.is_large_string(cells.type):
        return False
    if plain_numbers(cells[:100]) is not None or kind_of(cells[:1000]) != "category":
        return False
    return len(cells.unique()) == len(cells) and bool(matches(cells, r"^[\w-]{1,64}$").all())


def _is_declared_tags(source: Source, position: int, options: ReadOptions) -> bool:
    is_list = pa.types.is_large_list(source.cells(position).type)
    return bool(options.tag_separator or options.label_names or is_list)


def _holds_tags(source: Source, position: int, decimal: str | None, options: ReadOptions) -> bool:
    """Whether the one label column holds tags, and not one 0/1 label or one number."""
    cells, column = source.cells(position), source.table.columns[position]
    if _is_declared_tags(source, position, options):
        return True
    if column.kind == "category" or not pa.types.is_large_string(cells.type):
        return False
    given = without(cells, GAPS).drop_null()
    mostly_truth = 2 * len(without(pc.utf8_lower(given), list(TRUTH)).drop_null()) < len(given)
    if matches(given, r"^\d+((,\d\d?){2,}|( *[;|] *\d+|, \d+)+)$").any():
        return True
    pairs = given.filter(matches(given, r"^\d+,\d+$"))
    if len(pairs) and decimal != "," and not options.decimal and matches(given, r"^[\d,]+$").all():
        if decimal == "." and not matches(pairs, NUMBER["."]).all():
            return True
        raise InputError(
            f"{source.table.source}: {pairs[0].as_py()!r} in column {column.name!r} may be two "
            "labels or one number. Set data.tag_separator=comma, or data.decimal."
        )
    return not mostly_truth and kind_of(cells) not in ("number", "date")


def _padded_codes(source: Source, targets: list[int], table: Table) -> list[int]:
    """Target columns of codes such as 02, which as numbers would be predicted as 2."""
    if not isinstance(source, Untyped):
        return []
    found = []
    for place in np.flatnonzero((table.values > 1).any(axis=0)):
        if table.columns[place].kind == "number":
            given = without(as_strings(source.cells(targets[place]).unique()), GAPS).drop_null()
            if matches(given, r"^0\d").any() and matches(given, r"^\d+$").all():
                found.append(targets[place])
    return found


def _without_empty(features: Table) -> Table:
    """A column with no cell teaches nothing, and has no kind to hold later files to."""
    filled = ~np.isnan(features.values).all(axis=0)
    return (
        features
        if filled.all() or not filled.any()
        else features.select(np.flatnonzero(filled).tolist())
    )


def _refuse_counted(source: Source, targets: list[int], excluded: set[int]) -> None:
    for position in targets:
        if position in excluded or is_named_id(source, position):
            raise InputError(
                f"{source.table.source}: the count in data.labels takes in the column "
                f"{source.table.names[position]!r}, which is no label. List the labels by name."
            )


def _refuse_total(source: Untyped, features: Table) -> None:
    """A last row that is called a total, and is one, would be learned as an extreme example."""
    if len(features) < 3 or source.cells(0).type != pa.large_string():
        return
    if matches(source.cells(0)[-1:], r"(?i)^(grand )?(totals?|sum)\b").any():
        sums = np.nansum(features.values[:-1], axis=0)
        if (np.isclose(features.values[-1], sums, rtol=1e-3) & (sums != 0)).any():
            place = features.locate(len(features) - 1)
            raise InputError(f"{place}: this row is the total of the others. Remove it.")


def _refuse_ticks(source: Source, targets: list[int]) -> None:
    """A sheet that only ticks what applies would teach that every label always applies."""
    seen: set[str | None] = set()
    for position in targets if isinstance(source, Untyped) else ():
        seen |= set(as_strings(source.cells(position)).unique()[:5].to_pylist())
        if any(TRUTH.get(word.lower()) != 1 for word in seen if word):
            return
    if "" in seen and len(seen) > 1:
        raise InputError(
            f"{source.table.source}: the label columns mark only what applies, so an empty cell "
            "may mean no or not known. Write 0 for no, and ? for not known."
        )
