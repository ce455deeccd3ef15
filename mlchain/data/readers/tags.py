"""One column of tags, such as `sport; tennis`, as one 0/1 column per tag."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from mlchain.data.readers.cells import FORMULA_GUARD, as_strings, contains, matches, without
from mlchain.data.schema import Schema
from mlchain.data.spellings import as_known
from mlchain.data.table import Column, Table
from mlchain.data.targets import MAX_CELLS
from mlchain.errors import InputError

SEPARATORS = ";|,\n"
_UNKNOWN = ["?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN"]
_LIST = r"^\[.*\]$"  # a list as Python or JSON prints it
_URIS = r"^<[^<>\s]+>(\s+<[^<>\s]+>)*$"


def find_separator(cells: pa.Array, place: Table, known: Sequence[str] = ()) -> str | None:
    """The mark between tags, or None if no cell needs one. A cell that is a known tag is whole."""
    if pa.types.is_large_list(cells.type):
        return None
    strings = without(as_strings(cells).unique(), ["", *_UNKNOWN, *known]).drop_null()
    if len(strings) and matches(strings, _URIS).all():
        return " "
    if len(strings) and matches(strings, _LIST).all():
        return ","
    for separator in SEPARATORS:
        if matches(strings, f"[{separator}]").any():
            return separator
    spaced = strings.filter(matches(strings, " "))
    words = pc.utf8_split_whitespace(spaced)
    alone = pc.is_in(words.flatten(), pa.array([*strings.to_pylist(), *known], strings.type))
    if len(spaced) and np.mean(np.asarray(alone)) > 0.5:
        raise InputError(
            f"{place.source}: {spaced[0].as_py()[:60]!r} may be one tag or several. "
            "Set data.tag_separator to `space` for several, or `semicolon` for one."
        )
    return None


def repeat_separator(cells: pa.Array, place: Table, like: Schema) -> str | None:
    """Training's separator, unless this file plainly has another."""
    if like.tag_separator and not pa.types.is_large_list(cells.type):
        strings = as_strings(cells)
        outranked = like.tag_separator == " " and matches(strings, f"[{SEPARATORS}]").any()
        if contains(strings, like.tag_separator) and not outranked:
            return like.tag_separator
    return find_separator(cells, place, [column.name for column in like.targets])


def split(cells: pa.Array, separator: str | None) -> pa.Array:
    """A list of tags for each row: empty for an empty cell, null for `?`."""
    if pa.types.is_large_list(cells.type):
        return cells
    strings = pc.replace_substring_regex(without(as_strings(cells), _UNKNOWN), *FORMULA_GUARD)
    if matches(without(strings, [""]).drop_null(), _LIST).all():
        marks = r"""^\[\s*['"]?|['"]?\s*\]$"""
        strings = pc.replace_substring_regex(strings, marks, "")
        strings = pc.replace_substring_regex(strings, r"""['"],?\s*['"]""", "\0")
        separator = "\0" if matches(as_strings(cells), r"""^\[\s*['"]""").any() else ","
    if separator == " ":
        return pc.utf8_split_whitespace(strings)
    return pc.split_pattern(strings, separator or "\0")


def _are_flags(words: list[str], codes: np.ndarray, rows: np.ndarray, size: int) -> bool:
    """Whether each row is a 0 or 1 for every label, as in [0, 1, 1], and no list of ids."""
    if size < 2 or not set(words) <= {"0", "1"} or not np.isin(np.bincount(rows), (0, size)).all():
        return False
    return size > 2 or bool((codes[::2] == codes[1::2]).any())


def expand(
    lists: pa.Array, place: Table, known: Sequence[str] = (), label_names: Sequence[str] = ()
) -> Table:
    """The `known` tags, then the others in sorted order. Ids become their `label_names`."""
    tags = pc.utf8_trim_whitespace(lists.flatten().cast(pa.large_string()))
    encoded = without(tags, [""]).dictionary_encode()
    given = np.asarray(encoded.is_valid())
    rows = pc.list_parent_indices(lists).to_numpy()[given]
    codes, words = encoded.indices.drop_null().to_numpy(), encoded.dictionary.to_pylist()
    size = len(rows) // max(1, len(lists) - lists.null_count)
    if _are_flags(words, codes, rows, size):
        on = np.flatnonzero(np.array([word == "1" for word in words])[codes])
        rows, codes, words = rows[on], on % size, list(map(str, range(size)))
    if label_names:
        meaning = {name: name for name in label_names}
        meaning |= {str(number): name for number, name in enumerate(label_names)}
        if strange := [word for word in words if word not in meaning]:
            row = rows[(codes == words.index(strange[0])).argmax()]
            raise InputError(
                f"{place.locate(row)}: the label {strange[0][:60]!r} is not in data.label_names, "
                f"whose ids run from 0 to {len(label_names) - 1}."
            )
        words = [meaning[word] for word in words]
    else:
        words = as_known(words, known)
    by_number = all(word.isdecimal() for word in words)
    new = sorted(words, key=lambda word: (len(word) if by_number else 0, word))
    position = {name: i for i, name in enumerate(dict.fromkeys([*known, *label_names, *new]))}
    columns = np.array([position[word] for word in words], np.int64)[codes]
    values = csr_array((np.ones(len(rows)), (rows, columns)), (len(lists), len(position)))
    values.data[:] = 1  # a tag given twice
    if lists.null_count:
        if lists.null_count * len(position) > MAX_CELLS:
            raise InputError(f"{place.source} has too many rows with unknown tags. Remove some.")
        unknown = csr_array(np.where(np.asarray(lists.is_null()), np.nan, 0)[:, None])
        values = values + unknown @ csr_array(np.ones((1, len(position))))
    return replace(place, values=values, columns=tuple(map(Column, position)), texts={}, named=True)
