"""A penalty that spares the features that go with each label, and bears hard on the others."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from mlchain import heads
from mlchain.errors import InputError
from mlchain.model import Model
from mlchain.training.datamodule import Rows

_TYPICAL = 1 / 3  # leaves the best l2 about where it is without focus
_LEAST = 1e-3


def can_focus(model: Model) -> bool:
    is_linear = model.parts["encoder"].type == "Identity" and model.head.separable
    return is_linear and type(model.head) in (heads.BinaryRelevance, heads.ClassifierChain)


def relevance(rows: Rows, power: float) -> Tensor:
    """`[D, L]`: each feature's absolute correlation with each label to this power, rescaled."""
    share = (rows.weight.double() / rows.weight.sum()).numpy()
    y, x = rows.y.numpy(), rows.x
    rates = share @ np.nan_to_num(y) / np.maximum(share @ ~np.isnan(y), 1e-30)
    covariance = x.T @ (np.nan_to_num(y - rates) * share[:, None])
    squares = (x * x).T @ share
    variance = squares - (x.T @ share) ** 2
    deviation = np.sqrt(np.where(variance > 1e-6 * squares, variance, np.inf))
    strength = (np.abs(covariance) / deviation[:, None]) ** power
    typical = np.maximum(np.sqrt((strength**2).mean(0)), 1e-9**power)
    return torch.from_numpy(strength / typical * _TYPICAL).float().clamp(min=_LEAST)


class _Scaled(nn.Module):
    scales: Tensor

    def __init__(self, scales: Tensor) -> None:
        super().__init__()
        self.register_buffer("scales", scales, persistent=False)

    def forward(self, free: Tensor) -> Tensor:
        return free * self.scales

    def right_inverse(self, weight: Tensor) -> Tensor:
        return weight / self.scales


@contextmanager
def focused(model: Model, rows: Rows, power: float) -> Iterator[None]:
    """Within the block, the parameter that is fitted and penalised is weight / relevance."""
    if not power:
        yield
        return
    if not can_focus(model):
        raise InputError("focus is for model=br or pcc with encoder=linear. Leave it unset.")
    head: Any = model.head
    scales, order = relevance(rows, power), getattr(head, "order", None)
    scaled = _Scaled(scales if order is None else scales[:, order])
    parametrize.register_parametrization(head.linear, "weight", scaled)
    try:
        yield
    finally:
        parametrize.remove_parametrizations(head.linear, "weight")
