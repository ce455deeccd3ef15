"""Text cut into tokens by array operations, for ARFF and LIBSVM."""

from collections.abc import Callable, Iterator
from typing import NoReturn

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from mlchain.errors import InputError

BLOCK = 1 << 21


def blocks(text: str, start: int, width: int = 0) -> Iterator[tuple[str, int]]:
    """Runs of whole lines from `start` on, each with its first line's number.

    Tokens take twenty times the memory of their text. A run is long enough to outweigh the work
    that a reader does for each of `width` columns.
    """
    line = text.count("\n", 0, start) + 1
    while (end := text.find("\n", start + max(BLOCK, 64 * width))) >= 0:
        yield text[start:end], line
        line += text.count("\n", start, end) + 1
        start = end + 1
    yield text[start:], line


class Tokens:
    """The runs of characters between `separators` and white space, with their places.

    `strings` are the tokens and `starts` their offsets in `bytes`. Line i of the text holds the
    tokens `bounds[i]:bounds[i + 1]`.
    """

    def __init__(self, text: str, separators: str, source: str, first_line: int = 1) -> None:
        self.source, self.first_line = source, first_line
        data, blank = f"{text}\n".encode(), f"{separators} \t\n".encode()
        self.bytes = np.frombuffer(data, np.uint8)
        inside = np.frombuffer(data.translate(bytes(b not in blank for b in range(256))), bool)
        edges = np.flatnonzero(np.diff(inside, prepend=False))
        self.starts, self.ends = edges[::2].copy(), edges[1::2].copy()
        del edges, inside
        offsets = np.zeros(len(self.starts) + 1, np.int64)
        np.cumsum(self.ends - self.starts, out=offsets[1:])
        self.strings = pa.LargeStringArray.from_buffers(
            len(self.starts), pa.py_buffer(offsets), pa.py_buffer(data.translate(None, blank))
        )
        self.line_ends = self.find("\n")
        self.bounds = np.append(0, np.searchsorted(self.starts, self.line_ends))

    def find(self, character: str) -> np.ndarray:
        return np.flatnonzero(self.bytes == ord(character))

    def line_at(self, offsets: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.line_ends, offsets)

    def refuse(self, line: int | np.integer | np.ndarray, problem: str) -> NoReturn:
        raise InputError(f"{self.source}, line {self.first_line + line}: {problem}.")

    def refuse_token(self, token: int, problem: str) -> NoReturn:
        shown = self.strings[token : token + 1].fill_null("?")[0].as_py()[:60]
        self.refuse(self.line_at(self.starts[token]), f"{shown!r} {problem}")

    def take(self, chosen: np.ndarray) -> pa.Array:
        """The tokens at increasing positions."""
        return self.strings if len(chosen) == len(self.strings) else self.strings.take(chosen)

    def cast(self, chosen: np.ndarray, kind: str, problem: Callable[[int], str]) -> np.ndarray:
        """The chosen tokens as finite numbers or NaN. `problem(i)` explains a bad `chosen[i]`."""
        strings = self.take(chosen)
        try:
            values = strings.cast(kind).to_numpy(zero_copy_only=False)
            if not np.isinf(values).any():
                return values
            bad = int(np.isinf(values).argmax())
        except pa.ArrowInvalid:
            bad = _first_failure(strings, kind)
        self.refuse_token(chosen[bad], problem(bad))

    def sparse_rows(
        self, lines: np.ndarray, parts: tuple[np.ndarray, ...], width: int
    ) -> csr_array:
        """The matrix of (values, columns, row pointers) whose rows stand on `lines`."""
        matrix = csr_array(parts, (len(lines), width), copy=True)
        matrix.sum_duplicates()
        repeated = matrix.indptr[1:] != parts[2][1:]
        if repeated.any():
            self.refuse(lines[repeated.argmax()], "an index is given twice")
        return matrix


def _first_failure(strings: pa.Array, kind: str) -> int:
    """Arrow does not say where a cast failed, so halve the range until one token is left."""
    low, high = 0, len(strings)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            strings[low:middle].cast(kind)
            low = middle
        except pa.ArrowInvalid:
            high = middle
    return low
