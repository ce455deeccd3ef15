"""Features as dense blocks of rows, for modules that cannot work on sparse ones."""

from collections.abc import Iterator

import torch
from torch import Tensor

from mlchain.distributions.base import chunk_size
from mlchain.errors import InputError
from mlchain.linear import Features, SparseRows

_FEWEST_ROWS = 16


def dense_blocks(x: Features, in_features: int, cost: int) -> Iterator[Tensor]:
    """At least one float32 block `[b, D]`, sized for rows that each need `cost` more numbers."""
    if len(x.shape) != 2 or x.shape[1] != in_features:
        raise InputError(f"Expected features of shape [rows, {in_features}], not {list(x.shape)}.")
    if isinstance(x, Tensor) and x.layout != torch.strided:
        x = SparseRows.of(x)
    device = x.device if isinstance(x, Tensor) else x.values.device
    step = max(_FEWEST_ROWS, chunk_size(device) // max(cost, in_features))
    for start in range(0, max(x.shape[0], 1), step):
        if isinstance(x, Tensor):
            yield x[start : start + step].detach().float().contiguous()
            continue
        offsets = x.offsets[start : start + step + 1].long()
        cells = slice(int(offsets[0]), int(offsets[-1]))
        places = (torch.repeat_interleave(offsets.diff()), x.columns[cells].long())
        block = torch.zeros(len(offsets) - 1, in_features, device=device)
        yield block.index_put_(places, x.values[cells].detach().float(), accumulate=True)
