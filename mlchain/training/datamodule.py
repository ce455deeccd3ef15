"""Prepared rows, served in batches."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import torch
from lightning import LightningDataModule
from torch import Tensor

from mlchain.data.table import Matrix
from mlchain.data.tensors import to_features
from mlchain.distributions.base import chunk_size
from mlchain.linear import Features, SparseRows
from mlchain.team import Team


@dataclass(frozen=True)
class Batch:
    """`whole` counts the rows of the mini-batch of which this is one process's share."""

    x: Features
    y: Tensor
    weight: Tensor
    whole: int = 0


@dataclass(frozen=True)
class Rows:
    """Features, encoded targets and row weights."""

    x: Matrix
    y: Tensor
    weight: Tensor

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: np.ndarray | slice) -> "Rows":
        return Rows(self.x[rows], self.y[rows], self.weight[rows])

    def labelled(self) -> "Rows":
        """The rows that have any observed target."""
        unlabelled = self.y.isnan().all(1).numpy()
        return self.take(~unlabelled) if unlabelled.any() else self

    def to(self, device: torch.device) -> Batch:
        return Batch(to_features(self.x, device), self.y.to(device), self.weight.to(device))

    def views(self, sizes: list[int], device: torch.device) -> Iterator[Batch]:
        whole = self.to(device)
        for start, end in pairwise(accumulate(sizes, initial=0)):
            x, rows = whole.x, slice(start, end)
            if isinstance(x, SparseRows):
                first, last = self.x.indptr[[start, end]].tolist()  # type: ignore[union-attr]
                parts = (
                    x.offsets[start : end + 1] - first,
                    x.columns[first:last],
                    x.values[first:last],
                )
                x = SparseRows(*parts, (end - start, x.shape[1]))
            yield Batch(
                x if isinstance(x, SparseRows) else x[rows], whole.y[rows], whole.weight[rows]
            )

    def chunks(self, size: int, device: torch.device) -> list[Batch]:
        starts = range(0, len(self), size)
        return [self.take(slice(start, start + size)).to(device) for start in starts]


class DataModule(LightningDataModule):
    """With no `batch_size`, an epoch is one batch: all training rows, in chunks.

    Each process of the `team` gets its share of every batch, and no row is repeated to even them.
    """

    def __init__(
        self, training: Rows, validation: Rows | None, batch_size: int | None, width: int, seed: int
    ) -> None:
        super().__init__()
        self.training, self.validation = training, validation
        self.batch_size, self.width, self.seed = batch_size, width, seed
        self.count, self.total_weight = len(training), float(training.weight.sum())
        self.team = Team()

    @property
    def device(self) -> torch.device:
        return self.trainer.strategy.root_device  # type: ignore[union-attr]

    @property
    def shuffler(self) -> np.random.Generator:
        """The seed and the epoch fix it, as resuming needs."""
        epoch = self.trainer.fit_loop.epoch_progress.current.processed  # type: ignore[union-attr]
        return np.random.default_rng([self.seed, epoch])

    def chunks(self, rows: Rows) -> list[Batch]:
        return rows.chunks(max(1024, chunk_size(self.device) // self.width), self.device)

    def share(self, rows: Rows) -> Rows:
        rank, size = self.team.rank, self.team.size
        start, end = (len(rows) * place // size for place in (rank, rank + 1))
        return rows if size == 1 else rows.take(slice(start, end))

    def mini_batches(self, rows: Rows, batches: list[np.ndarray]) -> Iterator[Batch]:
        # Many batches go to the device together, and each is then a view.
        cells = len(batches[0]) * (rows.x.size // len(rows) + rows.y.shape[1] + 1)
        step = max(1, chunk_size(self.device) // cells)
        for first in range(0, len(batches), step):
            some = batches[first : first + step]
            own = [batch[self.team.rank :: self.team.size] for batch in some]
            views = rows.take(np.concatenate(own)).views(list(map(len, own)), self.device)
            for batch, view in zip(some, views, strict=True):
                yield replace(view, whole=len(batch))

    def train_dataloader(self) -> Any:
        if self.batch_size is None:
            return Loader.of([self.chunks(self.share(self.training))])
        steps = -(-self.count // self.batch_size)

        def epoch() -> Iterator[Batch]:
            order = self.shuffler.permutation(self.count)
            yield from self.mini_batches(self.training, np.array_split(order, steps))

        return Loader(epoch, steps)

    def val_dataloader(self) -> Any:
        if self.validation is None:
            return Loader.of([])
        own = self.share(self.validation)
        # Lightning's hooks wait for all processes, so one without rows must validate too.
        return Loader.of(self.chunks(own) or [own.to(self.device)])

    def transfer_batch_to_device(self, batch: Any, device: Any, dataloader_idx: int) -> Any:
        return batch


@dataclass(frozen=True)
class Loader:
    """Batches that can be gone through again. Lightning would take a list for several loaders."""

    batches: Callable[[], Iterator[Any]]
    count: int

    @classmethod
    def of(cls, batches: list[Any]) -> "Loader":
        return cls(batches.__iter__, len(batches))

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Any]:
        return self.batches()
