"""Runs of whole rows from a file that need not fit in memory."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol, TextIO

import numpy as np

from mlchain.data.readers.sources import Source
from mlchain.data.schema import Schema
from mlchain.data.table import Dataset

PART_SIZE = 1 << 22  # characters or bytes
TOP_ROWS = 1000
LINE = r"[^\n]*+\n"
_LONGEST_ROW = 1 << 24


@dataclass(frozen=True)
class Part:
    """The lines or rows from `start` to before `end`, as text or as an Arrow table."""

    start: int
    end: int
    data: Any


def places(parts: list[Part]) -> np.ndarray:
    """Where in the file each line of the joined parts is."""
    return np.concatenate([np.arange(part.start, part.end) for part in parts])


class Cuttable(Protocol):
    """A file whose parts can be joined and read as a small file of the same format."""

    def parts(self) -> Iterator[Part]:
        """The top of the file, with any header, and then the rest."""

    def witnesses(self, parts: Iterator[Part]) -> list[Part]:
        """The top, and the rows that settle what it leaves open about how the file is written."""

    def read(self, parts: list[Part], like: Schema, ids: tuple[str, ...] | None) -> Dataset:
        """The rows of `parts`, with their true places in `lines` and in any error."""


class Columnar(Protocol):
    def source(self, parts: list[Part]) -> Source: ...

    def rows(self, part: Part, bounds: list[tuple[int, int]]) -> list[Part]: ...


class Cutter:
    """Cuts a stream of text where `row`, a pattern for one row, ends."""

    def __init__(self, stream: TextIO, row: str) -> None:
        self.stream, self.row, self.line = stream, row, 1
        self.waiting = stream.read(1).removeprefix("\ufeff")

    def cut(self, rows: int, size: int) -> str:
        """At most `rows` rows, and about `size` characters at most. At the end, nothing."""
        while True:
            missing = size - len(self.waiting)
            self.waiting += (more := self.stream.read(max(missing, 0)))
            is_last = len(more) < missing
            if is_last and self.waiting and not self.waiting.endswith("\n"):
                self.waiting += "\n"
            end = self._end(self.row if '"' in self.waiting else LINE, rows, size + 1)
            if not end and (is_last or size > _LONGEST_ROW):  # a quote that nothing closes
                end = self._end(LINE, 1, size + 1)
            if end or is_last:
                text, self.waiting = self.waiting[:end], self.waiting[end:]
                return text
            size *= 2

    def _end(self, row: str, count: int, size: int) -> int:
        found = re.compile(f"(?:{row}){{0,{count}}}+").match(self.waiting, 0, size)
        return found.end() if found else 0

    def part(self, text: str) -> Part:
        start, self.line = self.line, self.line + text.count("\n")
        return Part(start, self.line, text)
