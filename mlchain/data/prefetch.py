"""Features for a GPU, prepared and copied while it works on the chunk before."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import torch
from torch import Tensor

from mlchain.data.table import Matrix
from mlchain.data.tensors import to_features
from mlchain.linear import Features, SparseRows

T = TypeVar("T")


def prefetched(
    prepare: Callable[[T], Matrix], chunks: Iterable[T], device: torch.device
) -> Iterator[Features]:
    """`prepare(chunk)` on `device`, for each chunk in order. Only CUDA gets a second thread."""
    if device.type != "cuda":
        yield from (to_features(prepare(chunk), device) for chunk in chunks)
        return
    side = torch.cuda.Stream(device)

    def send(chunk: T) -> tuple[Features, list[Tensor], torch.cuda.Event]:
        x = to_features(prepare(chunk))
        parts = [x.offsets, x.columns, x.values] if isinstance(x, SparseRows) else [x]
        with torch.cuda.device(side.device), torch.cuda.stream(side):
            parts = [part.pin_memory().to(side.device, non_blocking=True) for part in parts]
        sent = SparseRows(parts[0], parts[1], parts[2], x.shape) if len(parts) > 1 else parts[0]
        return sent, parts, side.record_event()

    for x, parts, arrived in one_ahead(send, chunks):
        stream = torch.cuda.current_stream(side.device)
        stream.wait_event(arrived)
        for part in parts:  # or the side stream could reuse its memory too soon
            part.record_stream(stream)
        yield x


def one_ahead(work: Callable[[T], Any], items: Iterable[T]) -> Iterator[Any]:
    """As `map`, with the next item under way in a thread while the caller uses this one."""
    with ThreadPoolExecutor(1) as thread:
        current = None
        for item in items:
            following = thread.submit(work, item)
            if current is not None:
                yield current.result()
            current = following
        if current is not None:
            yield current.result()
