"""Prepared rows, served in batches."""

from collections.abc import Iterator
from dataclasses import dataclass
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


@dataclass(frozen=True)
class Batch:
    x: Features
    y: Tensor
    weight: Tensor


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


class _Shuffled:
    """Mini-batches in an order that the seed and the epoch fix, as resuming needs."""

    def __init__(self, data: "DataModule", size: int) -> None:
        self.data, self.size = data, size

    def __len__(self) -> int:
        return -(-len(self.data.training) // self.size)

    def __iter__(self) -> Iterator[Batch]:
        rows, trainer = self.data.training, self.data.trainer
        epoch = trainer.fit_loop.epoch_progress.current.processed  # type: ignore[union-attr]
        order = np.random.default_rng([self.data.seed, epoch]).permutation(len(rows))
        batches = np.array_split(order, len(self))
        # Many batches go to the device together, and each is then a view.
        cells = self.size * (rows.x.size // len(rows) + rows.y.shape[1] + 1)
        step = max(1, chunk_size(self.data.device) // cells)
        for first in range(0, len(batches), step):
            some = batches[first : first + step]
            block = rows.take(np.concatenate(some))
            yield from block.views([len(batch) for batch in some], self.data.device)


class DataModule(LightningDataModule):
    """With no `batch_size`, an epoch is one batch: all training rows, as a list of chunks."""

    def __init__(
        self, training: Rows, validation: Rows | None, batch_size: int | None, width: int, seed: int
    ) -> None:
        super().__init__()
        self.training, self.validation = training, validation
        self.batch_size, self.width, self.seed = batch_size, width, seed

    @property
    def device(self) -> torch.device:
        return self.trainer.strategy.root_device  # type: ignore[union-attr]

    def _chunks(self, rows: Rows) -> list[Batch]:
        return rows.chunks(max(1024, chunk_size(self.device) // self.width), self.device)

    def train_dataloader(self) -> Any:
        if self.batch_size is None:
            return _Fixed([self._chunks(self.training)])
        return _Shuffled(self, self.batch_size)

    def val_dataloader(self) -> Any:
        return _Fixed([] if self.validation is None else self._chunks(self.validation))

    def transfer_batch_to_device(self, batch: Any, device: Any, dataloader_idx: int) -> Any:
        return batch


@dataclass(frozen=True)
class _Fixed:
    """Lightning would take a plain list for a list of loaders."""

    batches: list[Any]

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.batches)
