"""Probabilities are computed in at least float32, whatever precision the network runs in."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor


def widened(tensor: Tensor) -> Tensor:
    """`tensor` as float32, or as float64 if it is that already."""
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def product(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right`, out of autocast's reach."""
    with torch.autocast(left.device.type, enabled=False):
        return left @ right


@contextmanager
def plain_torch() -> Iterator[None]:
    """Torch as it starts, whatever the caller's autocast, inference mode and default dtype."""
    with ExitStack() as stack:
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        for device in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
            stack.enter_context(torch.autocast(device, enabled=False))
        if (dtype := torch.get_default_dtype()) != torch.float32:
            stack.callback(torch.set_default_dtype, dtype)
            torch.set_default_dtype(torch.float32)
        yield
