"""Find the table in a grid of cells: past titles and empty rows, with or without a header."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mlchain.data.readers.cells import FORMULA_GUARD, GAPS, kind_of, matches
from mlchain.data.readers.dates import LOOKS_LIKE_DATE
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
        kept.append(bool(filled.any()))
    if not used.any():
        raise InputError(f"{source} is empty.")
    if not used.all():
        columns, lines = [cells.filter(used) for cells in columns], lines[used]
    solid = [cells for cells, keep in zip(columns, kept, strict=True) if keep]
    wanted, start = set(map(folded, expected)), None
    if header is not False:
        start, confirmed = _first_row(solid, wanted)
        place = f"{source}, line {lines[start]}"
        if not (
            header or confirmed or _is_header([cells[start:] for cells in solid], wanted, place)
        ):
            start = None
    if start is None:
        # Without names, an empty column inside the table must keep its place.
        end = len(kept) - kept[::-1].index(True)
        return Untyped.of(columns[kept.index(True) : end], None, source, lines)
    names = [re.sub(*FORMULA_GUARD, cells[start].as_py()) for cells in solid]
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


def _first_row(columns: list[pa.Array], wanted: set[str]) -> tuple[int, bool]:
    """The row below any titles, and whether it has the wanted names."""
    top = list(zip(*(cells[:_TOP].to_pylist() for cells in columns), strict=True))
    filled = [sum(map(bool, row)) for row in top]
    # A title fills half the width at most. Above a frame's index, the header has an empty corner.
    cornered = len(columns) == 2 and not top[0][0]
    start = 0 if cornered else next(i for i, count in enumerate(filled) if 2 * count > max(filled))
    words = {name for name in wanted if not _is_value(name)}
    names = [{folded(re.sub(*FORMULA_GUARD, cell)) for cell in row} for row in top[: start + 6]]
    hits = [len(words & row) for row in names]
    if hits[start] < max(hits) and 2 * max(hits) >= min(len(words), len(columns)):
        start = hits.index(max(hits))
    return start, hits[start] > 0 or bool(wanted and wanted <= names[start])


def _is_header(columns: list[pa.Array], wanted: set[str], place: str) -> bool:
    """Whether the first row holds names, when it has none of the wanted ones."""
    row = [cells[0].as_py() for cells in columns]
    if len(row) > 2 and row == list(map(str, range(len(row)))):
        return True  # a frame without names, saved with its header
    if all(_is_value(cell) or cell in GAPS for cell in row):
        return False
    pairs = [(cell, cells[1:_SAMPLE]) for cell, cells in zip(row, columns, strict=True)]
    values = [cell for cell in row if _is_value(cell)]
    is_repeated = all(below.index(cell).as_py() >= 0 for cell, below in pairs)
    recurs = any(_recurs(cell, below) for cell, below in pairs)
    word_over_numbers = any(
        cell not in (*GAPS, *values)
        and matches(below[:20], r"\d").any()
        and kind_of(below[:100]) == "number"
        for cell, below in pairs
    )
    if word_over_numbers and not (values and recurs):
        return True
    by_place = bool(wanted) and all(re.fullmatch(r"column\d+", name) for name in wanted)
    if by_place or (recurs and not is_repeated) or (values and wanted):
        return False
    if values:
        raise InputError(
            f"{place}: this row has values such as {values[0]}, so it may be data or column "
            "names. Set data.header to true or false."
        )
    return True


def _is_value(cell: str) -> bool:
    """Whether a cell is a number or a date."""
    number = re.fullmatch(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?", cell)
    return bool(number or re.match(LOOKS_LIKE_DATE, cell))


def _recurs(cell: str, below: pa.Array) -> bool:
    """Whether a word, or the first of its tags, comes again in its column, as no name would."""
    first = re.split(r"[;|,]|(?<=>) ", cell)[0].strip()
    return first not in GAPS and not _is_value(first) and below.index(first).as_py() >= 0
