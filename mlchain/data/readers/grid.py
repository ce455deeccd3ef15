"""Find the table in a grid of cells: past titles and empty rows, with or without a header."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mlchain.data.readers.cells import GAPS, kind_of, matches
from mlchain.data.readers.labels import folded
from mlchain.data.readers.sources import Untyped
from mlchain.errors import InputError

_TOP = 50  # rows in which a header is looked for
_SAMPLE = 5000


def from_grid(
    columns: list[pa.Array],
    lines: np.ndarray,
    source: str,
    header: bool | None,
    expected: Sequence[str],
) -> Untyped:
    """`columns` hold trimmed strings. `expected` are names that the header should have."""
    used, kept = np.zeros(len(lines), bool), []
    for cells in columns:
        filled = np.asarray(pc.not_equal(cells, ""))
        used |= filled
        kept.append(filled.any())
    if not used.any():
        raise InputError(f"{source} is empty.")
    if not used.all():
        columns, lines = [cells.filter(used) for cells in columns], lines[used]
    solid = [cells for cells, keep in zip(columns, kept, strict=True) if keep]
    start = None if header is False else _header_row(solid, lines, source, header, expected)
    if start is None:
        # Without names, an empty column inside the table must keep its place.
        end = len(kept) - kept[::-1].index(True)
        return Untyped.of(columns[kept.index(True) : end], None, source, lines)
    names = [_without_guard(cells[start].as_py()) for cells in solid]
    # Files that were joined end to end repeat their header.
    is_header = np.ones(len(lines), bool)
    for cells in solid:
        is_header &= np.asarray(pc.equal(cells, cells[start]))
    if len(solid) > 1 and is_header.sum() > 1 and not all(name.isdecimal() for name in names):
        rows = np.flatnonzero(~is_header & (np.arange(len(lines)) > start))
        body, lines = [cells.take(rows) for cells in solid], lines[rows]
    else:
        body, lines = [cells[start + 1 :] for cells in solid], lines[start + 1 :]
    real = [i for i, name in enumerate(names) if name or matches(body[i], ".").any()]
    return Untyped.of([body[i] for i in real], [names[i] for i in real], source, lines)


def _without_guard(name: str) -> str:
    """Undo the apostrophe that keeps a name such as `=a` from running as a formula."""
    return re.sub(r"^'(?=[=+\-@])", "", name)


def _header_row(
    columns: list[pa.Array],
    lines: np.ndarray,
    source: str,
    header: bool | None,
    expected: Sequence[str],
) -> int | None:
    top = list(zip(*(cells[:_TOP].to_pylist() for cells in columns), strict=True))
    filled = [sum(map(bool, row)) for row in top]
    # A title fills half the width at most. Above a frame's index, the header has an empty corner.
    cornered = len(columns) == 2 and not top[0][0]
    start = 0 if cornered else next(i for i, count in enumerate(filled) if 2 * count > max(filled))
    wanted = {folded(name) for name in expected}
    words = {name for name in wanted if not _is_number(name)}
    hits = [len(words & {folded(_without_guard(cell)) for cell in row}) for row in top[: start + 6]]
    if hits[start] == max(hits) > 0:
        return start
    if max(hits) > 0 and 2 * max(hits) >= min(len(words), len(columns)):
        return hits.index(max(hits))
    row = top[start]
    counts_up = list(row) == [str(i) for i in range(len(row))]
    if header or (counts_up and len(row) > 2) or (wanted and wanted <= set(row)):
        return start

    below = [cells[start + 1 : start + _SAMPLE] for cells in columns]
    numeric = [
        c
        for c, cells in zip(row, below, strict=True)
        if c not in GAPS and matches(cells[:20], r"\d").any() and kind_of(cells[:100]) == "number"
    ]
    numbers = [cell for cell in numeric if _is_number(cell)]
    if all(_is_number(cell) or cell in GAPS for cell in row):
        return None
    recurs = any(_recurs(cell, cells) for cell, cells in zip(row, below, strict=True))
    repeated = all(cells.index(cell).as_py() >= 0 for cell, cells in zip(row, below, strict=True))
    if len(numbers) < len(numeric) and not (numbers and recurs):
        return start  # a word above a column of numbers
    by_place = bool(wanted) and all(re.fullmatch(r"column\d+", name) for name in wanted)
    if by_place or (recurs and not repeated) or (numbers and wanted):
        return None
    if numbers:
        raise InputError(
            f"{source}, line {lines[start]}: this row has numbers, such as {numbers[0]}, so it may "
            "be data or column names. Set data.header to true or false."
        )
    return start


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?", cell))


def _recurs(cell: str, below: pa.Array) -> bool:
    """Whether a word, or the first of its tags, comes again in its column, as no name would."""
    first = re.split(r"[;|,]|(?<=>) ", cell)[0].strip()
    return first not in GAPS and not _is_number(first) and below.index(first).as_py() >= 0
