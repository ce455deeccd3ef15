"""The processes that share one job. Most jobs have one."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

from mlchain.errors import InputError

T = TypeVar("T")


@dataclass
class Team:
    """Every process makes the same calls in the same order. Only the first writes or prints."""

    rank: int = 0
    size: int = 1
    device: torch.device | None = None  # the one that the launcher gave this process

    @property
    def is_first(self) -> bool:
        return self.rank == 0

    def from_first(self, value: T) -> T:
        """The first process's `value`, once it has one."""
        box = [value]
        if self.size > 1:
            distributed.broadcast_object_list(box)
        return box[0]

    def add_up(self, tensors: list[Tensor]) -> None:
        """Replace each tensor by its sum over the processes."""
        if self.size > 1:
            flat = torch.cat([tensor.reshape(-1) for tensor in tensors])
            distributed.all_reduce(flat)
            for tensor, total in zip(
                tensors, flat.split([t.numel() for t in tensors]), strict=True
            ):
                tensor.copy_(total.view_as(tensor))

    def in_order(self, jobs: Iterable[Callable[[], T]]) -> Iterator[T]:
        """Each job runs once, in one process. The first gets all results, in the jobs' order."""
        jobs = iter(jobs)
        while some := list(islice(jobs, self.size)):
            if self.size == 1:
                yield some[0]()
                continue
            try:
                result: Any = some[self.rank]() if self.rank < len(some) else None
            except InputError as error:
                result = error
            results: list[Any] = [None] * self.size
            distributed.gather_object(result, results if self.is_first else None)
            for result in results[: len(some) * self.is_first]:
                if isinstance(result, InputError):
                    raise result
                yield result

    def disband(self) -> None:
        """Wait for the others. From then on, each process is alone."""
        if self.size > 1:
            distributed.all_reduce(torch.zeros(1))
            distributed.destroy_process_group()
            self.size = 1
