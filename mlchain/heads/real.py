"""What heads for real targets share: the floor under their scales."""

from typing import Any

import torch
from torch import Tensor, nn

from mlchain.errors import InputError
from mlchain.heads.base import Head
from mlchain.linear import Features

MIN_SCALE = 1e-4
MAX_LINKED_TARGETS = 2048
_PILOT_ROWS = 1024
_LONE = 2  # cells at either end of a target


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


def capped(y: Tensor, cap: float | None) -> Tensor:
    """`y` with its lone outliers pulled in, to `cap` deviations of the values inside.

    Under squared error, one such cell would shape a model around its row. Only a target's few
    highest and lowest values can move, since more of them may be a pattern.
    """
    if cap is None:
        return y
    if isinstance(cap, bool) or not isinstance(cap, int | float) or not cap > 0:
        raise InputError(f"model.cap must be a positive number of deviations, not {cap!r}.")
    if len(y) <= 2 * _LONE:
        return y
    low, high = (
        sign * (sign * y).nan_to_num(-torch.inf).topk(_LONE + 1, 0).values[-1] for sign in (-1, 1)
    )
    inside = y.clamp(low, high)
    mean = inside.nanmean(0)
    reach = cap * (inside - mean).square().nanmean(0).sqrt()
    held = y.clamp(low.minimum(mean - reach), high.maximum(mean + reach))
    return held.where(low < high, y)  # a target with no other spread is all there is to learn


def pilot_rows(count: int) -> Tensor:
    """Which rows to keep from a pilot model, so as to measure its errors on them."""
    return torch.randperm(count) < min(count // 4, _PILOT_ROWS)


def error_covariance(errors: Tensor, floor: Tensor) -> dict[str, Tensor]:
    """A `Gaussian`'s arguments for the covariance of `errors`, shrunk toward its diagonal."""
    deviation = errors.square().nanmean(0).sqrt().nan_to_num(1).maximum(floor)
    scaled, count = (errors / deviation).nan_to_num(0), errors.shape[1]
    norms = scaled.norm(dim=0).clamp(min=len(scaled) ** 0.5)
    correlation = (scaled.T @ scaled / norms / norms[:, None]).fill_diagonal_(1)
    values, vectors = torch.linalg.eigh(correlation)
    own = count / (count + len(errors))
    factors = (values.clamp(min=0) * (1 - own) / own).sqrt()[:, None] * vectors.T
    return {"scale": deviation * own**0.5, "factors": factors}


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
