"""Training data that is too large for memory: a sample, test rows, and the rest in pieces."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from mlchain.data.files import read_dataset
from mlchain.data.options import ReadOptions
from mlchain.data.pieces import Pieces
from mlchain.data.readers.labels import Labels, names_or_count
from mlchain.data.readers.repeat import repeat_roles
from mlchain.data.readers.roles import assign_roles
from mlchain.data.schema import Schema
from mlchain.data.shards import Shards
from mlchain.data.table import Dataset, Table
from mlchain.data.targets import classes
from mlchain.tasks import Classes, Task

SAMPLE_ROWS, SAMPLE_BYTES = 100_000, 1 << 27


def sample_size(shards: Shards) -> int:
    return min(SAMPLE_ROWS, max(2000, SAMPLE_BYTES * shards.count // max(shards.size, 1)))


@dataclass
class Rest:
    """Functions that each read a piece of the rows that are not in `taken`."""

    shards: Shards
    pieces: Pieces
    taken: np.ndarray

    def __iter__(self) -> Iterator[Callable[[], Dataset]]:
        return (partial(self._read, read) for read in self.pieces)

    def _read(self, read: Callable[[], Dataset]) -> Dataset:
        piece = read()
        return piece.take(np.flatnonzero(~np.isin(self.shards.numbers(piece), self.taken)))

    def fingerprint(self) -> list[tuple[int, int]]:
        return [(start, Path(path).stat().st_size) for path, start in self.shards.starts.items()]


def divide(
    shards: Shards,
    labels: Labels,
    test: str | float,
    options: dict[str, Any],
    fit_task: Callable[[Table], Task],
    seed: int,
    time_ordered: bool,
) -> tuple[Dataset, Dataset | None, Rest]:
    """`test` is a file, or the share of rows to hold out: no more of them than a sample."""
    settings, size, count = ReadOptions.of(**options), sample_size(shards), shards.count
    held = 0 if isinstance(test, str) else min(size, int(test * count))
    pool = count - held * time_ordered
    drawn = np.random.default_rng(seed).choice(pool, min(size + held, pool), replace=False)
    tested = np.arange(pool, count) if time_ordered else np.sort(drawn[:held])
    sampled = np.sort(drawn[:size] if time_ordered else drawn[held:])

    def read(rows: np.ndarray) -> tuple[Dataset, Schema]:
        sample = assign_roles(shards.take(rows), names_or_count(labels), settings)
        return sample, sample.schema  # type: ignore[return-value]

    sample, schema = read(sampled)
    pieces = Pieces(shards.folder, schema, **options)
    # A tag's only row is for training, even if it was drawn for the test.
    others = Rest(shards, pieces, np.union1d(sampled, tested) if time_ordered else sampled)
    if len(rare := _rare_rows(others, fit_task(sample.targets))):
        sampled, tested = np.union1d(sampled, rare), np.setdiff1d(tested, rare)
        sample, schema = read(sampled)
        pieces = Pieces(shards.folder, schema, **options)
    rest = Rest(shards, pieces, np.union1d(sampled, tested))
    if isinstance(test, str):
        return sample, read_dataset(test, like=schema, **options), rest
    return (
        sample,
        repeat_roles(shards.take(tested), schema, settings) if len(tested) else None,
        rest,
    )


def _rare_rows(rest: Rest, task: Task) -> np.ndarray:
    """A row of each tag or class that the sample lacks, and one with no label on, if any has none.

    The model's outputs are settled on the sample, so it must show all that can occur.
    """
    first: dict[Any, int] = {}
    for read in rest if task.name != "reals" else ():
        piece = read()
        numbers, known = rest.shards.numbers(piece), len(rest.pieces.like.targets)
        if isinstance(task, Classes):
            codes, names = classes(piece.targets, like=task.names)
            for target, (old, new) in enumerate(zip(task.names, names, strict=False)):
                for code in range(len(old), len(new)):
                    row = (codes[:, target] == code).argmax()
                    first.setdefault((target, new[code]), numbers[row])
            continue
        y = csr_array(task.compact(piece.targets))
        if getattr(task, "never_empty", False) and (empty := y.sum(1) == 0).any():
            first.setdefault(None, numbers[empty.argmax()])
        on = (y[:, known:] == 1).tocsc()
        for column in np.flatnonzero(np.diff(on.indptr)):
            name = piece.targets.columns[known + column].name
            first.setdefault(name, numbers[on.indices[on.indptr[column]]])
    return np.array(list(first.values()), np.int64)
