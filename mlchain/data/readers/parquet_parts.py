"""A Parquet file in parts, and a folder of such files."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa
from pyarrow import parquet

from mlchain.data.options import ReadOptions
from mlchain.data.readers import parts
from mlchain.data.readers.parts import Part, places
from mlchain.data.readers.records import from_arrow
from mlchain.data.readers.repeat import repeat_roles
from mlchain.data.readers.sources import Source
from mlchain.data.readers.witnesses import find_witnesses
from mlchain.data.schema import Schema
from mlchain.data.table import Dataset
from mlchain.errors import InputError


def shards(folder: Path) -> list[Path]:
    """The Parquet files in a folder or below it, with `part-2` before `part-10`."""
    paths = list(filter(_is_shard, _files(folder, set())))
    if not paths:
        raise InputError(f"The folder {folder} holds no .parquet file. Name a file instead.")
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), str(path)))


def _files(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """Links are followed, and each folder is entered once."""
    seen.add(folder.resolve())
    for path in sorted(folder.glob("[!._]*")):
        if not path.is_dir():
            yield path
        elif path.resolve() not in seen:
            yield from _files(path, seen)


def _is_shard(path: Path) -> bool:
    """Hive's files have no suffix. Under another one, a file may be a shard or a spare copy."""
    if path.suffix.lower() in (".parquet", ".pq"):
        return True
    if not path.is_file():
        return False
    with path.open("rb") as file:
        is_parquet = file.read(4) == b"PAR1"
    is_packed = re.search(r"\.(parquet|pq)\.(gz|bz2|xz|zip|zst)$", path.name, re.IGNORECASE)
    if is_packed or (is_parquet and path.suffix):
        raise InputError(
            f"{path} looks like a shard. To read it, {'rename' if is_parquet else 'unpack'} it so "
            "that it ends in .parquet. To skip it, begin its name with _."
        )
    return is_parquet


@contextmanager
def open_parquet(path: Path) -> Iterator[parquet.ParquetFile]:
    try:  # buffered, or Arrow would read a whole row group at once
        with parquet.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} cannot be read as Parquet: {error}") from error


def row_size(file: parquet.ParquetFile) -> int:
    """About how many bytes a row takes in memory."""
    some = next(file.iter_batches(parts.TOP_ROWS, use_threads=False), None)
    return 1 if not some else some.nbytes // len(some) + 4 * some.num_columns


def batches(file: parquet.ParquetFile, most: int) -> Iterator[pa.Table]:
    step = min(most, max(1024, 4 * parts.PART_SIZE // row_size(file)))
    return (pa.Table.from_batches([batch]) for batch in file.iter_batches(step, use_threads=False))


@dataclass
class ParquetParts:
    path: Path
    options: ReadOptions
    rows_at_once: int

    def parts(self) -> Iterator[Part]:
        with open_parquet(self.path) as file:
            start = 0
            for table in batches(file, self.rows_at_once):
                for some in (
                    (table,) if start else (table[: parts.TOP_ROWS], table[parts.TOP_ROWS :])
                ):
                    yield Part(start, start := start + len(some), some)

    def witnesses(self, parts: Iterator[Part]) -> list[Part]:
        return find_witnesses(self, parts)

    def source(self, parts: list[Part]) -> Source:
        table = pa.concat_tables([part.data for part in parts])
        return from_arrow(table, str(self.path), places(parts))

    def rows(self, part: Part, bounds: list[tuple[int, int]]) -> list[Part]:
        return [Part(row, row + 1, part.data.take([row - part.start])) for row, _ in bounds]

    def read(self, parts: list[Part], like: Schema, ids: tuple[str, ...] | None) -> Dataset:
        options = self.options if ids is None else replace(self.options, id=ids)
        return repeat_roles(self.source(parts), like, options)
