"""Regression as classification among typical target vectors."""

from typing import Any, ClassVar

import torch
from torch import Tensor

from mlchain.distributions import Prototypes
from mlchain.errors import check_count
from mlchain.heads.real import _RealHead, group_means, scale_floors
from mlchain.linear import Features, Linear

_LLOYD_STEPS = 25


def k_means(y: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Up to `count` centres of the observed cells of `y`, and each row's centre."""
    seen, overall = (~y.isnan()).to(y.dtype), y.nanmean(0).nan_to_num(0)
    distinct = y.where(~y.isnan(), overall).unique(dim=0)
    centres = distinct[torch.randperm(len(distinct))[:count]]
    for _ in range(_LLOYD_STEPS):
        nearest = (seen @ centres.square().T - 2 * y.nan_to_num(0) @ centres.T).argmin(1)
        used, nearest = nearest.unique(return_inverse=True)
        means = group_means(y, nearest, len(used))
        centres = means.where(~means.isnan(), overall)
    return centres, nearest


class QuantisedRegression(_RealHead):
    """A softmax over `centres [K, L]` that k-means finds among the targets, each with `scales`.

    Output-space quantisation, after Spyromitros-Xioufis, Sechidis and Vlahavas (2020).

    >>> QuantisedRegression(5, torch.randn(4, 3), torch.ones(4, 3))(torch.randn(2, 5))
    Prototypes(rows=2, labels=3)
    """

    candidates: ClassVar[dict[str, tuple[Any, ...]]] = {"prototypes": (4, 8, 16, 32, 64, 128)}
    centres: Tensor
    scales: Tensor

    def __init__(self, in_features: int, centres: Tensor, scales: Tensor) -> None:
        super().__init__()
        self.register_buffer("centres", centres, persistent=False)
        self.register_buffer("scales", scales, persistent=False)
        self.linear = Linear(in_features, len(centres))

    @classmethod
    def prepare(cls, x: Features, y: Tensor, prototypes: int = 16, **rest: Any) -> dict[str, Any]:
        check_count("prototypes", prototypes, most=4096)
        centres, nearest = k_means(y, prototypes)
        squares = (y - centres[nearest]).square()
        # A small cell's own variance is unreliable, so half of it is the pooled one.
        pooled, own = squares.nanmean(0).nan_to_num(1), group_means(squares, nearest, len(centres))
        scales = ((own.where(~own.isnan(), pooled) + pooled) / 2).sqrt()
        return {"centres": centres, "scales": scales.maximum(scale_floors(y)), **rest}

    def initialise(self, y: Tensor) -> None:
        self.linear.make_constant(torch.zeros(len(self.centres)))

    def forward(self, x: Features) -> Prototypes:
        return Prototypes(self.linear(x), self.centres, self.scales)
