"""What a column of cells holds: numbers, dates, categories or free text."""

from contextlib import suppress
from dataclasses import dataclass
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mlchain.data.readers import dates
from mlchain.data.spellings import as_known, is_free_text
from mlchain.data.table import Column, Table
from mlchain.data.targets import TRUTH
from mlchain.errors import InputError

GAPS = ["", "?", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>", "\\N"]
_NUMBER_GAPS = [*GAPS, "-", "\u2013", "\u2014", ".", "na", "None", "none", "NaT"]
FORMULA_GUARD = (r"^'([=+\-@])", r"\1")  # a pattern and replacement that undo our own output's
_SPACES = " '\u2019\u00a0\u202f"
_CURRENCY = "[$€£¥]"


def _number_pattern(decimal: str) -> str:
    group = f"[{_SPACES}{',' if decimal == '.' else '.'}]"
    digits = rf"(\d+|[1-9]\d{{0,2}}({group}\d{{3}})+)([{decimal}]\d*)?|[{decimal}]\d+"
    unit = rf"[{_SPACES}]?(%|{_CURRENCY})"
    return rf"^[-+\x{{2212}}]?({_CURRENCY} ?-?)?({digits})([eE][-+]?\d+)?({unit})?$"


NUMBER = {decimal: _number_pattern(decimal) for decimal in ".,"}


def matches(strings: pa.Array, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(strings, pattern).fill_null(False))


def tidy(strings: pa.Array) -> pa.Array:
    """Without stray spaces, and with plain spaces for those that do not break."""
    strings = pc.utf8_trim_whitespace(strings)
    data = strings.buffers()[2]
    if data is not None and "\u00a0".encode() in data.to_pybytes():
        return pc.replace_substring(strings, "\u00a0", " ")
    return strings


def contains(strings: pa.Array, part: str) -> bool:
    return bool(pc.any(pc.match_substring(strings, part)).as_py())


def without(strings: pa.Array, gaps: list[str]) -> pa.Array:
    return pc.if_else(pc.is_in(strings, pa.array(gaps, strings.type)), None, strings)


def as_strings(cells: pa.Array) -> pa.Array:
    if pa.types.is_large_list(cells.type):
        return pc.binary_join(cells, pa.scalar(" ", pa.large_string()))
    if pa.types.is_floating(cells.type):
        with suppress(pa.ArrowInvalid):  # whole numbers are spelled without an exponent
            cells = cells.cast(pa.int64())
    return cells.cast(pa.large_string())


def plain_numbers(strings: pa.Array) -> np.ndarray | None:
    """The quick way, for a column in which every cell is a gap or a number as programs write it."""
    try:
        without(strings[:100], _NUMBER_GAPS).cast(pa.float64())  # a failing cast reads to the end
        return without(strings, _NUMBER_GAPS).cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


@dataclass
class CellReader:
    """Types the columns of one file. `place` names the file and its lines.

    `decimal` is None where the file does not tell. `date_format` is the user's or the training
    file's, and is set once a column settles it.
    """

    place: Table
    decimal: str | None = "."
    date_format: str | None = None

    def read(self, cells: pa.Array, name: str, like: Column | None) -> tuple[Column, np.ndarray]:
        """The column and its values: floats, or strings for text. `like` fixes the kind."""
        kind: str | None = like.kind if like else None
        if kind in (None, "number") and (
            pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type)
        ):
            numbers = cells.to_numpy(zero_copy_only=False).astype(np.float64)
            return Column(name), self._finite(cells, name, numbers)
        if kind in (None, "date") and pa.types.is_timestamp(cells.type):
            return Column(name, "date"), dates.timestamp_seconds(cells)
        try:
            strings = as_strings(cells)
        except pa.ArrowException as error:
            raise InputError(
                f"{self.place.source}: column {name!r} holds {cells.type}, which cannot be learned "
                "from. List it in data.ignore."
            ) from error
        plain = plain_numbers(strings) if kind in (None, "number") else None
        if plain is not None and (self.decimal == "." or not contains(strings, ".")):
            return Column(name), self._finite(strings, name, plain)
        kind = kind or ("text" if pa.types.is_large_list(cells.type) else kind_of(strings))
        if kind == "number":
            return Column(name), self._numbers(without(strings, _NUMBER_GAPS), name)
        if kind == "date":
            return Column(name, "date"), self._dates(without(strings, _NUMBER_GAPS), name)
        if kind == "text":
            return Column(name, "text"), strings.fill_null("").to_numpy(zero_copy_only=False)
        return _categories(strings, name, like)

    def refuse(self, cells: pa.Array, name: str, bad: np.ndarray, problem: str) -> NoReturn:
        row = int(bad.argmax())
        shown = str(cells[row].as_py())[:60]
        raise InputError(f"{self.place.locate(row)}: {shown!r} in column {name!r} {problem}.")

    def _finite(self, cells: pa.Array, name: str, numbers: np.ndarray) -> np.ndarray:
        if np.isinf(numbers).any():
            self.refuse(cells, name, np.isinf(numbers), "is not finite. Empty the cell for a gap")
        return numbers

    def _numbers(self, strings: pa.Array, name: str) -> np.ndarray:
        decimal = self.decimal or "."
        if self.decimal is None and (marked := matches(strings, r"\d[.,]\d")).any():
            problem = "may hold decimals or thousands. Set data.decimal to '.' or 'comma'"
            self.refuse(strings, name, marked, problem)
        bad = np.asarray(strings.is_valid()) & ~matches(strings, NUMBER[decimal])
        if bad.any():
            words = pc.index_in(pc.utf8_lower(strings), pa.array(list(TRUTH), strings.type))
            if words.null_count == strings.null_count:
                return np.asarray(pa.array(list(TRUTH.values()), pa.float64()).take(words))
            advice = "Correct or empty the cell, or list the column in data.category when training"
            self.refuse(strings, name, bad, f"is not a number like 1{decimal}5. {advice}")
        digits = pc.replace_substring(strings, "\u2212", "-")
        digits = pc.replace_substring_regex(digits, rf"[^-+\deE{decimal}]", "")
        numbers = plain_numbers(pc.replace_substring(digits, ",", "."))
        if numbers is None:
            self.refuse(strings, name, matches(digits, "^[-+]-"), "has two signs")
        return self._finite(strings, name, numbers / np.where(matches(strings, "%$"), 100, 1))

    def _dates(self, strings: pa.Array, name: str) -> np.ndarray:
        given = np.asarray(strings.is_valid())
        if self.date_format:
            seconds = dates.to_seconds(strings, self.date_format)
            if not np.isnan(seconds[given]).any():
                return seconds
        (form, seconds), *others = dates.readings(strings).items()
        if (bad := np.isnan(seconds) & given).any():
            advice = "Correct or empty the cell, or set data.date_format"
            self.refuse(strings, name, bad, f"is not a date like the others. {advice}")
        for other, different in others:
            if (differs := (seconds != different) & given).any():
                advice = f"Set data.date_format to '{form}' or '{other}'"
                self.refuse(strings, name, differs, f"may have the day or month first. {advice}")
        self.date_format = self.date_format or form
        return seconds


def kind_of(strings: pa.Array) -> str:
    """Go by most cells, so that a stray word is refused later and changes no column's kind."""
    given = without(strings, _NUMBER_GAPS).drop_null()
    counted = given.value_counts()
    distinct, counts = counted.field("values"), counted.field("counts").to_numpy()
    if not len(distinct):
        return "number"
    for kind, pattern in (("number", "|".join(NUMBER.values())), ("date", dates.LOOKS_LIKE_DATE)):
        fits = matches(distinct, pattern)
        if 2 * counts[fits].sum() > counts.sum() or fits.sum() >= 10 * max(1, (~fits).sum()):
            return kind
    return "text" if is_free_text(given.to_pylist()) else "category"


def _categories(strings: pa.Array, name: str, like: Column | None) -> tuple[Column, np.ndarray]:
    known = like.categories if like else ()
    forced = like is not None and not known  # the user's word: NA may then be a country
    gaps = [gap for gap in (GAPS[:2] if forced else GAPS) if gap not in known]
    encoded = without(strings, gaps).dictionary_encode()
    words = _respelled(as_known(encoded.dictionary.to_pylist(), known), known)
    categories = (*known, *sorted(set(words) - set(known)))
    position = {word: code for code, word in enumerate(categories)}
    codes = np.array([*map(position.get, words), np.nan], np.float64)
    return Column(name, "category", categories), codes[encoded.indices.fill_null(-1).to_numpy()]


def _respelled(words: list[str], known: tuple[str, ...]) -> list[str]:
    """A spreadsheet turns 1.0 into 1 and true into TRUE, but they are the same category."""
    is_truth = all(word.lower() in TRUTH for word in known or words)
    if not known and not is_truth:
        return words

    def meaning(word: str) -> object:
        if is_truth:
            return TRUTH.get(word.lower(), word)
        whole, point, fraction = word.partition(".")
        return (whole, fraction.rstrip("0")) if not point or fraction.isdigit() else word

    spelling, exact = {meaning(word): word for word in (*sorted(words), *known)}, set(known)
    return [word if word in exact else spelling[meaning(word)] for word in words]
