"""What heads for real targets share: the floor under their scales."""

from typing import Any

import torch
from torch import Tensor, nn

from mlchain.errors import InputError
from mlchain.heads.base import Head
from mlchain.linear import Features

MIN_SCALE = 1e-4
MAX_LINKED_TARGETS = 2048


def scale_floors(y: Tensor) -> Tensor:
    """The noise `[L]` of rounding each target to its resolution: its median gap between values.

    A narrower density could only fit the rounding, with a spike on each value.
    """
    gaps = y.sort(0).values.diff(dim=0, prepend=y[:1] * torch.nan)
    resolution = gaps.where(gaps > 0, torch.nan).nanmedian(0).values.nan_to_num(1)
    return (resolution / 12**0.5).clamp(MIN_SCALE, 0.9)


def group_means(y: Tensor, groups: Tensor, count: int, weight: Tensor | None = None) -> Tensor:
    """Each of `count` groups' mean of its observed cells, or NaN if it has none."""
    zeros = y.new_zeros(count, y.shape[1])
    counts = ~y.isnan() * (1.0 if weight is None else weight[:, None])
    return zeros.index_add(0, groups, y.nan_to_num(0) * counts) / zeros.index_add(0, groups, counts)


class _RealHead(Head):
    """Learns best from targets of about unit variance. `floor [L]` is its least scale."""

    task = "reals"

    @classmethod
    def prepare(cls, x: Features, y: Tensor, **options: Any) -> dict[str, Any]:
        return {"num_targets": y.shape[1], "floor": scale_floors(y), **options}


class Scale(nn.Module):
    """Learned, unpenalised scales of shape `[..., L]` that start at 1 and stay above `floor`."""

    floor: Tensor

    def __init__(self, shape: tuple[int, ...], floor: Tensor | None) -> None:
        super().__init__()
        floor = torch.full(shape[-1:], MIN_SCALE) if floor is None else torch.as_tensor(floor)
        if floor.shape != shape[-1:] or not (floor > 0).all():
            raise InputError(f"floor must hold {shape[-1]} positive numbers, one for each target.")
        self.register_buffer("floor", floor.float(), persistent=False)
        self.bias = nn.Parameter((1 - self.floor**2).clamp(min=0.01).log().expand(shape) / 2)

    def forward(self) -> Tensor:
        return self.bias.clamp(-20, 20).exp().hypot(self.floor)
