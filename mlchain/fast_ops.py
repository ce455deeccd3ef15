"""Tensor operations whose stock CPU versions are not vectorised."""

from itertools import pairwise

from torch import Tensor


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
