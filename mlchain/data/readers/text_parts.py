"""CSV, TSV, JSON Lines, ARFF and LIBSVM files in parts."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from mlchain.data import files
from mlchain.data.options import ReadOptions
from mlchain.data.readers import delimited, libsvm, parts
from mlchain.data.readers.content import Content, open_text
from mlchain.data.readers.parts import LINE, Cutter, Part, places
from mlchain.data.readers.sources import Source
from mlchain.data.readers.witnesses import find_witnesses
from mlchain.data.schema import Schema
from mlchain.data.table import Dataset, Table
from mlchain.errors import InputError

_TOP_SIZE, _LEAST_TOP_ROWS = 1 << 19, 64


class TextParts:
    """`head` is the start of the file, and `options` name its encoding."""

    def __init__(self, head: Content, like: Schema, options: ReadOptions, rows: int) -> None:
        self.head, self.like, self.rows_at_once = head, like, rows
        self.encoding, self.row = options.encoding, LINE
        self.options = replace(files.options_like(head, options, like), encoding="utf_8")
        self.delimiter, self.quotes = None, True
        if head.suffix in files.TABLES:
            self.delimiter = delimited.find_delimiter(head, self.options, like.file_columns)
            self.options = replace(self.options, delimiter=self.delimiter)
            self.row = delimited.row_pattern(self.delimiter)

    def parts(self) -> Iterator[Part]:
        with open_text(Path(self.head.name), self.encoding) as stream:
            cutter, top = Cutter(stream, self.row), []
            while self.head.suffix == ".arff" and (text := cutter.cut(parts.TOP_ROWS, _TOP_SIZE)):
                top.append(text)
                if re.search(r"(?im)^[ \t]*@data\b", text):
                    break
            top += [cutter.cut(1, 1024) for _ in range(min(_LEAST_TOP_ROWS, parts.TOP_ROWS))]
            text = "".join([*top, cutter.cut(parts.TOP_ROWS, _TOP_SIZE)])
            size = max(parts.PART_SIZE, 4 * len(text))
            while text:
                yield cutter.part(text)
                text = cutter.cut(self.rows_at_once, size)

    def witnesses(self, parts: Iterator[Part]) -> list[Part]:
        return find_witnesses(self, parts)

    def source(self, parts: list[Part]) -> Source:
        if self.delimiter == "\t" and self.quotes:
            self.quotes = not delimited.has_plain_quotes(parts[0].data + parts[-1].data)
        with self._joined(parts) as (content, lines):
            source = files.read_columns(content, self.options, self.like.file_columns)
        self.options = replace(self.options, header=source.table.named)
        return replace(source, table=_moved(source.table, lines))

    def rows(self, part: Part, bounds: list[tuple[int, int]]) -> list[Part]:
        lines = part.data.split("\n") if bounds else []
        return [
            Part(start, end, "\n".join([*lines[start - part.start : end - part.start], ""]))
            for start, end in bounds
        ]

    def read(self, parts: list[Part], like: Schema, ids: tuple[str, ...] | None) -> Dataset:
        options = self.options if ids is None else replace(self.options, id=ids)
        with self._joined(parts) as (content, lines):
            found = files.read_content(content, None, like, options)
        return replace(
            found, features=_moved(found.features, lines), targets=_moved(found.targets, lines)
        )

    def _text(self, parts: list[Part]) -> str:
        return "".join(part.data for part in parts)

    @contextmanager
    def _joined(self, parts: list[Part]) -> Iterator[tuple[Content, np.ndarray]]:
        lines, name = places(parts), self.head.name

        def true_line(found: re.Match[str]) -> str:
            return f"{name}, line {lines[min(int(found[1]), len(lines)) - 1]}"

        try:
            yield Content(name, self.head.suffix, self._text(parts).encode(), self.quotes), lines
        except InputError as error:
            message = re.sub(rf"^{re.escape(name)}, line (\d+)", true_line, str(error))
            raise InputError(message) from error


class LibsvmParts(TextParts):
    """A header line counts the rows of the whole file, so each excerpt gets a count of its own."""

    blank_rows_until = 0  # the last line that is a row even if it is empty

    def witnesses(self, parts: Iterator[Part]) -> list[Part]:
        found = [next(parts)]
        header = libsvm.HEADER.match(libsvm.without_comments(found[0].data))
        # Labels at all, and the two indices that tell whether indices begin at 0 or at 1.
        unseen = [r"(?m)^[ \t]*\d+[,\s]", r"(?<!\d)0+:", rf"(?<!\d){len(self.like.features)}:"]
        filled, part = _filled(found[0].data) - 1, found[0]
        for part in parts:
            text, lines = libsvm.without_comments(part.data), set()
            filled += _filled(text)
            for form in unseen.copy():
                if telling := re.search(form, text):
                    lines.add(part.start + text.count("\n", 0, telling.start()))
                    unseen.remove(form)
            found += self.rows(part, [(line, line + 1) for line in sorted(lines)])
        if header and int(header[1]) != filled:
            self.blank_rows_until = header[0].count("\n") + 1 + int(header[1])
            if not filled < int(header[1]) or self.blank_rows_until >= part.end:
                raise InputError(
                    f"{self.head.name} declares {header[1]} rows, but {filled} follow."
                )
        return found

    def _text(self, parts: list[Part]) -> str:
        text = libsvm.without_comments(super()._text(parts))
        if not (header := libsvm.HEADER.match(text)):
            return text
        rows = _filled(text) - 1
        if self.blank_rows_until:
            rows = int((places(parts) <= self.blank_rows_until).sum()) - header[0].count("\n") - 1
        return f"{text[: header.start(1)]}{rows}{text[header.end(1) :]}"


def _filled(text: str) -> int:
    return len(re.findall(r"(?m)^[ \t]*[^\s#]", text))


def _moved(table: Table, lines: np.ndarray) -> Table:
    return replace(table, lines=lines[np.asarray(table.lines, np.int64) - 1])
