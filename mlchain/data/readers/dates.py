"""Dates as people write them, as seconds since 1970."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mlchain.data.spellings import parse_moment

_TIME = r"([ T,]+\d{1,2}:\d\d.*)?$"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d\d\.\d\d\.\d\d"
LOOKS_LIKE_DATE = rf"(?i)^({_DAY}|\d\d?[- ]{_MONTH}[- ]\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}}){_TIME}"

_DAYS = [f"%Y{s}%m{s}%d" for s in "-/."]
_DAYS += [
    s.join([*order, y])
    for order in (("%d", "%m"), ("%m", "%d"))
    for s in "/-"
    for y in ("%Y", "%y")
]
_DAYS += ["%d.%m.%Y", "%d.%m.%y", "%d-%b-%Y", "%d-%b-%y", "%d %b %Y", "%d %B %Y"]
_DAYS += ["%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y"]
_TIMES = ["", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"]


def to_seconds(strings: pa.Array, date_format: str | None = None) -> np.ndarray:
    """NaN where a string does not fit. Without a format, ISO 8601. Without a zone, UTC."""
    if date_format is None:
        try:
            return timestamp_seconds(strings.cast(pa.timestamp("us")))
        except pa.ArrowInvalid:
            pass  # zones, or a string that is no date
    # Arrow's strptime turns 31 February into March, so Python reads each distinct string.
    encoded = strings.dictionary_encode()
    seconds = [parse_moment(word, date_format) for word in encoded.dictionary.to_pylist()]
    return np.array([*seconds, np.nan])[encoded.indices.fill_null(-1).to_numpy()]


def timestamp_seconds(moments: pa.Array) -> np.ndarray:
    micros = moments.cast(pa.timestamp("us"), safe=False).cast(pa.int64())
    return micros.to_numpy(zero_copy_only=False) / 1e6


def readings(strings: pa.Array) -> dict[str | None, np.ndarray]:
    """The seconds under each format that fits the most strings: several if the order is open."""
    sample = strings.filter(pc.match_substring_regex(strings, LOOKS_LIKE_DATE))[:20].to_pylist()
    formats = [None, *(day + time for day in _DAYS for time in _TIMES)]
    if all(np.isfinite(parse_moment(word, None)) for word in sample):
        formats = [None]
    formats = [f for f in formats if any(np.isfinite(parse_moment(word, f)) for word in sample)]
    found = {form: to_seconds(strings, form) for form in formats or [None]}
    fewest = min(np.isnan(seconds).sum() for seconds in found.values())
    return {form: seconds for form, seconds in found.items() if np.isnan(seconds).sum() == fewest}
