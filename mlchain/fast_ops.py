"""Tensor operations whose stock CPU versions are slow."""

from itertools import pairwise

import torch
from torch import Tensor
from torch.nn import functional

from mlchain.precision import product


def sort_rows_(values: Tensor) -> Tensor:
    """Sort along the last dimension, in place."""
    if not values.is_cpu:
        return values.copy_(values.sort(-1).values)
    values.numpy().sort()
    return values


def running_sum_(values: Tensor) -> Tensor:
    """The cumulative sum along the first dimension, in place."""
    if not values.is_cpu or values[0].numel() < 1024:
        return values.cumsum_(0)
    for above, below in pairwise(values):
        below += above
    return values


def wide_product(rows: Tensor, weights: Tensor) -> Tensor:
    """`rows [B, K] @ weights [N, K].T`. A convolution takes a large one to oneDNN, which is twice
    as quick as MKL on AMD processors."""
    large = rows.is_cpu and rows.dtype == torch.float32 and len(rows) * weights.numel() >= 2**23
    if not large or torch.compiler.is_compiling():
        return product(rows, weights.T)
    with torch.autocast("cpu", enabled=False):
        # torch keeps a lone small image from oneDNN, so an even number of rows makes two.
        images = rows.contiguous().view(2 - len(rows) % 2, 1, -1, rows.shape[1]).permute(0, 3, 1, 2)
        output = functional.conv2d(images, weights[..., None, None])
        return output.permute(0, 2, 3, 1).reshape(len(rows), -1)
