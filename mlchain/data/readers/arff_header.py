"""The declarations at the top of an ARFF file."""

import re
from dataclasses import dataclass, field

from mlchain.data.table import Column
from mlchain.errors import InputError

QUOTED = r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\""""
ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}

_ATTRIBUTE = re.compile(rf"@attribute\s+({QUOTED}|[^\s{{]+)\s*(.*)", re.IGNORECASE)
_CATEGORIES = re.compile(rf"\{{((?:{QUOTED}|[^}}])*+)\}}")
_CATEGORY = re.compile(rf"{QUOTED}|[^,\s][^,\t]*")
_JAVA_DATE = {"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m"}
_JAVA_DATE |= {"dd": "%d", "d": "%d", "HH": "%H", "H": "%H", "hh": "%I", "h": "%I", "mm": "%M"}
_JAVA_DATE |= {"ss": "%S", "SSS": "%f", "a": "%p", "EEE": "%a", "Z": "%z", "X": "%z", "XXX": "%z"}


@dataclass
class Header:
    """`labels` is MEKA's `-C` count. `date_formats` are strptime formats by column position."""

    columns: list[Column] = field(default_factory=list)
    date_formats: dict[int, str] = field(default_factory=dict)
    labels: int | None = None


def parse_header(text: str, source: str) -> Header:
    header = Header()
    for number, line in enumerate(map(str.strip, text.split("\n")), start=1):
        if line.lower().startswith("@relation"):
            count = re.search(r"[\s:]-C\s+(-?\d+)", line)
            header.labels = int(count[1]) if count else None
        elif line and not line.startswith("%"):
            _declare(header, line, f"{source}, line {number}")
    if not header.columns:
        raise InputError(f"{source} declares no @attribute before @data.")
    return header


def _declare(header: Header, line: str, place: str) -> None:
    attribute = _ATTRIBUTE.fullmatch(line)
    if not attribute:
        raise InputError(f"{place}: expected @relation, @attribute or @data, not {line[:60]!r}.")
    name, declared = _unquote(attribute[1]), attribute[2]
    kind, *rest = declared.split("%")[0].split(maxsplit=1) or [""]
    if listed := _CATEGORIES.match(declared):
        categories = tuple(_unquote(value.strip()) for value in _CATEGORY.findall(listed[1]))
        if not categories or len(set(categories)) < len(categories):
            raise InputError(f"{place}: {name!r} must list its values, each once.")
        column = Column(name, "category", categories)
    elif kind.lower() in ("numeric", "real", "integer"):
        column = Column(name)
    elif kind.lower() == "string":
        column = Column(name, "text")
    elif kind.lower() == "date":
        if rest:
            header.date_formats[len(header.columns)] = _strptime_format(_unquote(rest[0].strip()))
        column = Column(name, "date")
    else:
        raise InputError(
            f"{place}: {name!r} has the type {declared[:60]!r}. Use numeric, string, date or "
            "{a,b,...}, and quote a name that has spaces."
        )
    header.columns.append(column)


def _unquote(token: str) -> str:
    if not re.fullmatch(QUOTED, token):
        return token
    return re.sub(r"\\(.)", lambda match: ESCAPES.get(match[1], match[1]), token[1:-1])


def _strptime_format(java: str) -> str:
    return re.sub(
        r"'([^']*)'|([A-Za-z])\2*", lambda part: part[1] or _JAVA_DATE.get(part[0], part[0]), java
    )
