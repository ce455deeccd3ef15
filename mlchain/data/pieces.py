"""Read a file of any length a piece at a time, into the columns of the training data."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from mlchain.data import files
from mlchain.data.options import ReadOptions
from mlchain.data.readers.content import load, peek
from mlchain.data.readers.matrices import matrix_shape, read_rows
from mlchain.data.readers.parquet_parts import ParquetParts
from mlchain.data.readers.parts import PART_SIZE, Cuttable, Part
from mlchain.data.readers.repeat import repeat_roles
from mlchain.data.readers.text_parts import LibsvmParts, TextParts
from mlchain.data.schema import Schema
from mlchain.data.shards import Shards
from mlchain.data.table import Dataset

Piece = Callable[[Schema], Dataset]
MOST_ROWS, MOST_TARGET_CELLS = 1 << 16, 1 << 22


class Pieces:
    """The rows that `read_dataset(path, like=like)` gives, in order and in bounded memory.

    Iterating yields functions that each read one piece, so that several processes can skip each
    other's. `path` may be a folder of Parquet files. `options` are the fields of `ReadOptions`.
    Pieces are shorter the more labels there are, unless the caller keeps those `sparse`.
    """

    def __init__(
        self,
        path: str | Path,
        like: Schema,
        progress: bool = False,
        sparse: bool = False,
        **options: Any,
    ) -> None:
        path, settings = Path(path).expanduser(), ReadOptions.of(**options)
        self.like, self.may_add_labels = like, like.tag_column is not None
        width = 1 if sparse else len(like.targets)
        self.rows = min(MOST_ROWS, max(1024, MOST_TARGET_CELLS // width))
        self._checked = 0
        self._pieces: Callable[[], Iterator[Piece]]
        if path.is_dir():  # each file is checked in its turn, so that their number costs no memory
            shards = Shards(path)
            self.lines = shards.count
            self._pieces = lambda: chain.from_iterable(
                self._open(Path(shard), ".parquet", settings, False)() for shard in shards.starts
            )
        else:
            self._pieces = self._open(path, path.suffix.lower(), settings, progress)
            self.lines = self._checked

    def __iter__(self) -> Iterator[Callable[[], Dataset]]:
        return (partial(piece, self.like) for piece in self._pieces())

    def _open(
        self, path: Path, suffix: str, options: ReadOptions, progress: bool
    ) -> Callable[[], Iterator[Piece]]:
        if suffix == ".npy" and (shape := matrix_shape(path)):
            step = min(self.rows, max(1, PART_SIZE // shape[1]))
            some = [slice(start, start + step) for start in range(0, shape[0], step)]
            return lambda: (partial(_array_rows, path, rows, options) for rows in some)
        is_parquet = suffix in files.PARQUET
        file = ParquetParts(path, options, self.rows) if is_parquet else self._text(path, options)
        parts = file.parts() if file else iter(())
        first = list(islice(parts, 3))
        if file is None or len(first) < 3:
            return lambda: iter([partial(_whole, path, suffix if is_parquet else None, options)])
        context = file.witnesses(self._counted(chain(first, parts), progress))
        return _Excerpts(file, context, tuple(file.read(context, self.like, None).ids)).pieces

    def _counted(self, parts: Iterator[Part], progress: bool) -> Iterator[Part]:
        """Once all have passed, `_checked` is their number of lines."""
        hidden, lines = None if progress else True, 0
        with tqdm(desc="Checking", unit=" lines", leave=False, disable=hidden) as bar:
            for part in parts:
                yield part
                bar.update(part.end - part.start)
                lines += part.end - part.start
        self._checked = lines

    def _text(self, path: Path, options: ReadOptions) -> Cuttable | None:
        head, encoding = peek(path, options.encoding, files.TEXTS)
        if head is None or (head.suffix in files.JSON and head.data.lstrip().startswith(b"[")):
            return None
        options = replace(options, encoding=encoding)
        if not files.is_libsvm(head, None, options):
            return TextParts(head, self.like, options, self.rows)
        self.may_add_labels = True
        return LibsvmParts(replace(head, suffix=".svm"), self.like, options, self.rows)


@dataclass(frozen=True)
class _Excerpts:
    """Each part is read with the `context`, whose rows are then dropped."""

    file: Cuttable
    context: list[Part]
    ids: tuple[str, ...]

    def pieces(self) -> Iterator[Piece]:
        for number, part in enumerate(islice(self.file.parts(), 1, None)):
            yield partial(self._read, part, 0 if number == 0 else part.start)

    def _read(self, part: Part, start: int, like: Schema) -> Dataset:
        before = [other for other in self.context if other.start < part.start]
        after = [other for other in self.context if other.start >= part.end]
        dataset = self.file.read([*before, part, *after], like, self.ids)
        lines = np.asarray(dataset.features.lines)
        return dataset.take(slice(*np.searchsorted(lines, [start, part.end])))


def _whole(path: Path, suffix: str | None, options: ReadOptions, like: Schema) -> Dataset:
    content = load(path)
    return files.read_content(
        replace(content, suffix=suffix or content.suffix), None, like, options
    )


def _array_rows(path: Path, rows: slice, options: ReadOptions, like: Schema) -> Dataset:
    return repeat_roles(read_rows(path, rows), like, options)
