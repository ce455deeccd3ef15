"""CSV and TSV files."""

import csv
import re
import statistics
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from mlchain.data.options import ReadOptions
from mlchain.data.readers.cells import tidy
from mlchain.data.readers.content import Content
from mlchain.data.readers.grid import from_grid
from mlchain.data.readers.labels import folded
from mlchain.data.readers.sources import Untyped
from mlchain.errors import InputError

_DELIMITERS = "\t;,|"  # in a tie the first wins: commas are also decimal marks
_QUOTED = r'"(?:[^"]++|"")*+"'


def read_delimited(content: Content, options: ReadOptions, expected: Sequence[str]) -> Untyped:
    text = content.text(options.encoding)
    head = _head(text)
    delimiter = options.delimiter or _delimiter(head, content.suffix, expected)
    if delimiter == " ":
        text = re.sub(r"(?m)^ +| +$|(?<= ) +", "", text)
        head = [" ".join(line.split()) for line in head]
    width = _usual_width(head, delimiter)
    text, quoting = (
        _settle_quotes(text, delimiter, content.name) if content.quotes else (text, False)
    )
    columns, lines, ragged = _parse(text, delimiter, quoting, width, content.name)
    del text
    source = from_grid(columns, lines, content.name, options.header, expected)
    table = source.table
    # Above a header, lines of another width are titles.
    above = (
        lines[lines < table.lines[0]]
        if table.named and len(table) and table.lines is not None
        else lines
    )
    for line, count in ragged:
        if not table.named or line > above[-1]:
            raise InputError(
                f"{content.name}, line {line}: most rows have {width} cells, but this has {count}. "
                f"Quote a cell that holds {delimiter!r}, or check data.delimiter."
            )
    return replace(source, usual_decimal="," if delimiter == ";" else ".")


def find_delimiter(content: Content, options: ReadOptions, expected: Sequence[str]) -> str:
    head = _head(content.text(options.encoding))
    return options.delimiter or _delimiter(head, content.suffix, expected)


def row_pattern(delimiter: str) -> str:
    """A row with its line feed. It does not match one that ends inside a quoted cell."""
    mark, pad = re.escape(delimiter), "" if delimiter == " " else " *+"
    unfinished = rf'{pad}"(?:[^"]++|"")*+(?:"{pad})?\Z'
    cell = rf"(?>{pad}{_QUOTED}{pad}(?=[\n{mark}])|(?!{unfinished})[^\n{mark}]*+)"
    return rf'(?>[^"\n]*+\n|{cell}(?:{mark}{cell})*+\n)'


def has_plain_quotes(text: str) -> bool:
    """Whether tab-separated text has a quote that shows it to be a character like any other."""
    return '"' in text and not _settle_quotes(text, "\t", "")[1]


def _head(text: str) -> list[str]:
    """The first lines. Quoted cells are masked, so that only the marks between cells count."""
    end = len(text) if len(text) < 1 << 18 else text.find("\n", 1 << 18) + 1 or len(text)
    head = re.sub(rf"(?<![^\n{_DELIMITERS} ]){_QUOTED}", "x", text[:end]).split("\n")[:1000]
    return [line for line in head if line.strip()]


def _usual_width(head: list[str], delimiter: str) -> int:
    """Arrow would take the width of the first line, which may be a title."""
    widths = [line.count(delimiter) + 1 for line in head]
    # A short file can have more lines of title than of table.
    if len(head) < 10 and head and delimiter in head[-1]:
        widths = [width for width in widths if width > 1]
    return statistics.mode(widths or [1])


def _delimiter(head: list[str], suffix: str, expected: Sequence[str]) -> str:
    """What the suffix or the expected names say, and otherwise what `csv.Sniffer` finds."""
    if suffix in (".tsv", ".tab") and any("\t" in line for line in head):
        return "\t"
    wanted = {folded(name) for name in expected if not name.isdecimal()}
    names = {folded(cell) for line in head[:10] for cell in re.split(f"[{_DELIMITERS}]", line)}
    if head and len(wanted) > 1 and names & wanted == {folded(head[0])}:
        return "\t"  # one column, whose commas divide nothing
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_DELIMITERS)
    # It needs nine lines in ten to agree, so titles, footers and ragged rows are tried without.
    below_titles = (head[start:-1][:20] for start in range(min(10, len(head) - 2)))
    for lines in (head, *below_titles, head[:2]):
        with suppress(csv.Error):
            return sniffer.sniff(re.sub("['\"]", "", "\n".join(lines)), _DELIMITERS).delimiter
    return "\t"


def _settle_quotes(text: str, delimiter: str, source: str) -> tuple[str, bool]:
    """Arrow reads a stray quote as the start of a cell that swallows the rows after it."""
    if '"' not in text:
        return text, False
    mark, pad = re.escape(delimiter), "" if delimiter == " " else " *+"
    opening = rf"(?<![^\n{mark}]){pad}"
    end = text.find("\n", text.rfind('"')) + 1 or len(text)  # often only the header has quotes
    parts = re.split(rf'{opening}(?:({_QUOTED}){pad}(?![^\n{mark}])|(?=")())', text[:end])
    if "" not in parts[2::3]:
        return "".join([*filter(None, parts), text[end:]]), True
    if delimiter == "\t":
        return text, False  # plain TSV, in which a quote is a character like any other
    line = "".join(filter(None, parts[: 3 * parts[2::3].index("") + 1])).count("\n") + 1
    raise InputError(
        f"{source}, line {line}: a cell begins with a quote but does not end with one. "
        'Quote the whole cell, and write "" for a quote inside it.'
    )


def _parse(
    text: str, delimiter: str, quoting: bool, width: int, source: str
) -> tuple[list[pa.Array], np.ndarray, list[tuple[int, int]]]:
    """The trimmed columns, each row's line, and the line and width of rows of another width."""
    skipped: list[arrow_csv.InvalidRow] = []
    names, data = [str(i) for i in range(width)], f"{text}\n".encode()

    def skip(row: arrow_csv.InvalidRow) -> str:
        skipped.append(row)
        return "skip"

    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 24),
            arrow_csv.ParseOptions(
                delimiter=delimiter,
                quote_char='"' if quoting else False,
                newlines_in_values=quoting,
                ignore_empty_lines=False,
                invalid_row_handler=skip,
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid as error:
        raise InputError(f"{source} cannot be read as a table: {error}") from error
    heights = np.ones(len(table) + len(skipped), np.int64)
    kept = np.ones(len(heights), bool)
    for row in skipped:
        kept[row.number - 1], heights[row.number - 1] = False, row.text.count("\n") + 1
    columns, line_count = table.columns, data.count(b"\n")
    del table, data
    if heights.sum() != line_count:
        heights[kept] += sum(pc.count_substring(cells, "\n").to_numpy() for cells in columns)
    lines = heights.cumsum() - heights + 1
    ragged = [
        (int(lines[row.number - 1]), row.actual_columns)
        for row in skipped
        if row.text.replace(delimiter, "").strip() not in ("", "\x1a")
    ]
    for position in range(width):  # in place, so that only one column is held twice
        columns[position] = tidy(columns[position].combine_chunks())
    return columns, lines[kept], ragged
