"""Cells by their spelling: each distinct string is read once, and stands for all its cells."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np

ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
# Thai, Lao, Myanmar, Khmer, kana and Han put no spaces between words.
UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
TRUTH = {"false": 0.0, "true": 1.0}


def spell(cell: Any) -> str:
    """A cell as a string without outer spaces, and a gap as the empty string."""
    string = "" if cell is None else str(cell).strip()
    return "" if string in ("?", "nan", "NaN", "NaT", "<NA>") else string


def as_known(words: Sequence[str], known: Sequence[str]) -> list[str]:
    """Each word as the one `known` name that differs only in case or Unicode form, else in NFC."""

    def form(word: str) -> str:
        return unicodedata.normalize("NFKC", word).casefold()

    if not (others := set(words) - set(known)):
        return list(words)
    forms = [form(name) for name in known]
    counts = Counter(forms)
    names = {key: name for key, name in zip(forms, known, strict=True) if counts[key] == 1}
    found = {word: names.get(form(word), unicodedata.normalize("NFC", word)) for word in others}
    return [found.get(word, word) for word in words]


def parse_number(string: str) -> float:
    """The number that a string spells (true is 1, false is 0), or NaN."""
    try:
        return np.nan if "_" in string else float(string)
    except ValueError:
        return TRUTH.get(string.lower(), np.nan)


def parse_date(string: str) -> float:
    """An ISO date or time as seconds since 1970 (UTC unless it says otherwise), or NaN."""
    return parse_moment(string) if ISO_DATE.match(string) else np.nan


def parse_moment(string: str, date_format: str | None = None) -> float:
    """As `parse_date`, in a `strptime` format or any form of ISO 8601, such as 20240115."""
    try:
        moment = (
            datetime.strptime(string, date_format)
            if date_format
            else datetime.fromisoformat(string)
        )
    except ValueError:
        return np.nan
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def is_free_text(strings: Sequence[str] | np.ndarray) -> bool:
    """Whether a column's cells are free text rather than categories. Empty cells are ignored.

    Text averages three words a value, or is short phrases that seldom repeat.
    """
    counts = Counter(strings)
    filled = len(strings) - counts.pop("", 0) - counts.pop(None, 0)
    sample = list(counts)[:: len(counts) // 1000 + 1]
    words = sum(len(value.split()) + len(UNSPACED.findall(value)) / 3 for value in sample)
    seldom_repeats = len(counts) > max(20, filled / 2) or len(counts) == filled
    return words >= (1.5 if seldom_repeats else 3) * max(len(sample), 1)


def factorize(strings: Sequence[str] | np.ndarray) -> tuple[list[str], np.ndarray]:
    """The distinct non-empty strings in order, and each cell's position among them or NaN."""
    distinct = sorted(set(strings) - {""})
    position = {"": np.nan} | {string: code for code, string in enumerate(distinct)}
    return distinct, np.fromiter(map(position.__getitem__, strings), float, len(strings))


def decode(codes: np.ndarray, values: Any, gap: Any = np.nan) -> np.ndarray:
    """`values[codes]`, with `gap` where a code is NaN."""
    lookup = np.array([*values, gap], dtype=object if isinstance(gap, str) else float)
    return lookup[np.nan_to_num(codes, nan=-1).astype(np.intp)]
