"""Probabilities are computed in at least float32, whatever precision the network runs in."""

import torch
from torch import Tensor


def widened(tensor: Tensor) -> Tensor:
    """`tensor` as float32, or as float64 if it is that already."""
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def product(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right`, out of autocast's reach."""
    with torch.autocast(left.device.type, enabled=False):
        return left @ right
