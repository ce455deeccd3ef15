"""Checks on values that also hold under `torch.compile`, which cannot branch on them."""

import torch
from torch import Tensor


def occurs(condition: Tensor, unsupported: str) -> bool:
    """`bool(condition)`. Compiled code takes it to be false, and fails at run time if it is not."""
    if not torch.compiler.is_compiling():
        return bool(condition)
    torch._assert_async(~condition, unsupported)
    return False


def has_gaps(y: Tensor) -> bool:
    return occurs(y.sum().isnan(), "Compiled, this model needs every target observed.")
