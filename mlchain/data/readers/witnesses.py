"""The few rows of a large file that show how all of it is written.

Readers judge a column by all its cells: one `13/01/2024` puts the day first in every row. So each
part of a file is read together with the first cell of each telling form in each column.
"""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mlchain.data.readers.cells import GAPS, as_strings, matches, without
from mlchain.data.readers.parts import Columnar, Part
from mlchain.data.readers.sources import Typed

_PAST_12 = "(1[3-9]|2[0-9]|3[01])"
_FORMS = (
    # filled at all, with more than 0 and 1, and with words
    *(".", "[^01]|..", r"[^-+.,\deE]"),
    # a mark that may or must be the decimal one
    *(rf"\d[{m}]\d{{3}}|\d[{m}]\d{{3}}[{m}]" for m in ".,"),
    *(rf"\d[{m}](\d\d?|\d{{4,}})(\D|$)|(^\D*0?|\d{{4}})[{m}]\d" for m in ".,"),
    r"\d[.,]\d{3}[.,]\d",
    # the day first, or second
    *(rf"^{_PAST_12}[-/.]\d\d?[-/.]", rf"^\d\d?[-/.]{_PAST_12}[-/.]"),
    # what separates tags, and whether all are written as lists or addresses
    *(";", r"\|", ",", "\n", " ", r"^[^\[]", r"""^\[\s*['"]""", "^[^<]"),
)


def find_witnesses(file: Columnar, parts: Iterator[Part]) -> list[Part]:
    found = [next(parts)]
    unseen: dict[tuple[str, pa.DataType, int], list[str]] = {}
    for part in parts:
        source = file.source([*found, part])
        table, lines = source.table, np.asarray(source.table.lines)
        columns = list(enumerate(table.columns))
        if isinstance(source, Typed):  # declared kinds leave nothing open
            columns = [(place, column) for place, column in columns if column.kind == "text"]
        if not columns:
            break
        rows = set()
        for place, column in columns:
            cells = source.cells(place)
            forms = unseen.setdefault((column.name, cells.type, len(columns)), list(_FORMS))
            with suppress(pa.ArrowException):  # the reader refuses such a column if it is used
                rows |= _first_of_each(cells, forms, column.name)
        ends = np.append(lines[1:], part.end)
        bounds = [(lines[row], ends[row]) for row in sorted(rows) if lines[row] >= part.start]
        found += file.rows(part, bounds)
    return found


def _first_of_each(cells: pa.Array, forms: list[str], name: str) -> set[int]:
    """The first row of each of the `forms`, which are then removed."""
    if not (pa.types.is_large_string(cells.type) or pa.types.is_large_list(cells.type)):
        if not forms or cells.null_count == len(cells):
            return set()
        forms.clear()
        return {int(np.asarray(cells.is_valid()).argmax())}
    strings = without(as_strings(cells), [*GAPS, name])  # joined files repeat their header
    if not forms or not pc.any(pc.match_substring_regex(strings, "|".join(forms))).as_py():
        return set()
    distinct, rows = strings.unique(), set()
    for form in forms.copy():
        if (fits := matches(distinct, form)).any():
            rows.add(strings.index(distinct[int(fits.argmax())]).as_py())
            forms.remove(form)
    return rows
