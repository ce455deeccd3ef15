"""The last fit of a model, on more rows than memory holds."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import torch
from scipy.sparse import csr_array, vstack
from tqdm.auto import tqdm

from mlchain.data.table import Dataset
from mlchain.training.datamodule import Batch, DataModule, Loader, Rows
from mlchain.training.focus import focused
from mlchain.training.module import TrainingModule
from mlchain.training.stages import Stages

BLOCK_CELLS, SHUFFLED_BLOCKS = 1 << 18, 32


def fit_rest(
    pieces: Iterable[Callable[[], Dataset]], prepare: Callable[[Dataset], Rows], stages: Stages
) -> None:
    """Go on with the latest fit of `stages`, on its own rows and those of `pieces`.

    Rows are prepared once and kept on disk, since a fit passes over them many times.
    """
    last: Any = stages.latest
    team, sample = stages.team, last.data.training
    with tempfile.TemporaryDirectory() as own:
        folder = (stages.checkpoints or Path(own)) / "rows"
        folder.mkdir(exist_ok=True)
        others = (partial(lambda read: prepare(read()), read) for read in pieces)
        makers: Iterable[Any] = chain([lambda: sample], others)
        jobs = (partial(_store, make, folder / str(n)) for n, make in enumerate(makers))
        blocks, probe, hidden = [], sample.take(slice(1)), None if stages.progress else True
        with tqdm(desc="Preparing", unit=" rows", leave=False, disable=hidden) as bar:
            for some, gappy in team.in_order(jobs):
                blocks += some
                probe = max(probe, gappy, key=lambda rows: int(rows.y.isnan().sum()))
                bar.update(sum(block.count for block in some))
        data = _OnDisk(*team.from_first((blocks, probe)), last.data)
        stages.say(f"Going on with all {data.count:,} rows, from disk")
        module = TrainingModule(last.model, last.loss, data, last.penalty, last.recipe)
        epochs = int(last.record["epochs"]) if data.batch_size else None
        with focused(last.model, sample, last.penalty.focus):
            stages.run(module, "All rows", epochs)


@dataclass(frozen=True)
class _Block:
    path: Path
    count: int
    weight: float
    width: int

    def load(self) -> Rows:
        arrays = safetensors.numpy.load_file(self.path)
        x: Any = arrays["x"]
        if "columns" in arrays:
            x = csr_array((x, arrays["columns"], arrays["offsets"]), (self.count, self.width))
        return Rows(x, torch.from_numpy(arrays["y"]), torch.from_numpy(arrays["weight"]))


def _store(make: Callable[[], Rows], stem: Path) -> tuple[list[_Block], Rows]:
    """The blocks, and the row with the most unobserved targets."""
    rows, blocks = make().labelled(), []
    if not len(rows):
        return [], rows
    step = max(1, BLOCK_CELLS // (rows.x.size // len(rows) + rows.y.shape[1]))
    for start in range(0, len(rows), step):
        some, path = rows.take(slice(start, start + step)), Path(f"{stem}-{start}")
        arrays = {"x": some.x, "y": some.y.numpy(), "weight": some.weight.numpy()}
        if isinstance(some.x, csr_array):
            arrays |= {"x": some.x.data, "columns": some.x.indices, "offsets": some.x.indptr}
        contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        path.write_bytes(safetensors.numpy.save(contiguous))
        blocks.append(_Block(path, len(some), float(some.weight.sum()), some.x.shape[1]))
    return blocks, rows.take(np.array([int(rows.y.isnan().sum(1).argmax())]))


class _OnDisk(DataModule):
    """`training` is only the row with the most gaps, which shows whether labels can be apart."""

    def __init__(self, blocks: list[_Block], probe: Rows, like: DataModule) -> None:
        super().__init__(probe, None, like.batch_size, like.width, like.seed)
        self.blocks, self.count = blocks, sum(block.count for block in blocks)
        self.total_weight = sum(block.weight for block in blocks)

    def train_dataloader(self) -> Any:
        if self.batch_size is not None:
            steps = -(-self.count // self.batch_size)
            return Loader(partial(self._epoch, steps), steps)
        own = self.blocks[self.team.rank :: self.team.size]
        return Loader.of([Loader(lambda: (c for b in own for c in self.chunks(b.load())), 0)])

    def _epoch(self, steps: int) -> Iterator[Batch]:
        """Rows are shuffled within a few blocks from anywhere in the data."""
        shuffler, done, served = self.shuffler, 0, 0
        left: list[Rows] = []
        order = shuffler.permutation(len(self.blocks))
        for some in np.array_split(order, -(-len(order) // SHUFFLED_BLOCKS)):
            rows = _joined([*left, *(self.blocks[place].load() for place in some)])
            ends = np.arange(done + 1, min(done + len(rows), steps) + 1) * self.count // steps
            ends = ends[ends - served <= len(rows)] - served
            *batches, spare = np.split(shuffler.permutation(len(rows)), ends)
            if batches:
                yield from self.mini_batches(rows, batches)
            left, done, served = (
                [rows.take(spare)],
                done + len(ends),
                served + len(rows) - len(spare),
            )


def _joined(parts: list[Rows]) -> Rows:
    xs = [part.x for part in parts]
    is_dense = all(isinstance(x, np.ndarray) for x in xs)
    x = np.concatenate(xs) if is_dense else vstack(list(map(csr_array, xs)), format="csr")
    return Rows(x, torch.cat([p.y for p in parts]), torch.cat([p.weight for p in parts]))
