"""A mixture of whole models."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from mlchain.blocks import dense_blocks
from mlchain.distributions import DensityMixture, Mixture, Powerset, RarelyEmpty
from mlchain.heads.base import Head
from mlchain.heads.label_powerset import BackedOff
from mlchain.linear import Features

_FAR = 0.1  # of a feature's range


def calibrated(dist: Any, sharpness: float, empty: float) -> Any:
    """Raise a list of label sets' probabilities to a power, or scale any other's empty set."""
    if isinstance(dist, BackedOff):
        listed, rest = dist.members
        return BackedOff([calibrated(listed, sharpness, empty), rest], dist.log_weights)
    if isinstance(dist, Powerset):
        return Powerset(dist.logits * sharpness, dist.label_sets, checked=True)
    return dist if empty == 1 else RarelyEmpty(dist, empty)


class Ensemble(Head):
    """P(y | x) = sum over m of weights[m] * members[m](x), for labels or for real targets.

    Each member is a fitted module from features to a distribution, and is first `calibrated` with
    its `sharpness` and the common `empty`. As any feature leaves its `bounds [2, D]`, the weights
    turn into `far_weights`, fully so at a tenth of its range. `model=auto` chooses all of these.

    >>> from mlchain.heads import BinaryRelevance, ClassifierChain
    >>> members = [BinaryRelevance(5, 3), ClassifierChain(5, 3)]
    >>> Ensemble(5, members, weights=[0.25, 0.75])(torch.randn(2, 5))
    Mixture(rows=2, labels=3)
    """

    weights: Tensor
    far_weights: Tensor
    bounds: Tensor | None

    def __init__(
        self,
        in_features: int,
        members: Sequence[nn.Module],
        weights: Sequence[float],
        sharpness: Sequence[float] | None = None,
        empty: float = 1.0,
        far_weights: Sequence[float] | None = None,
        bounds: Tensor | None = None,
    ) -> None:
        super().__init__()
        self.members = nn.ModuleList(members).requires_grad_(False)
        self.sharpness, self.empty = sharpness or [1.0] * len(members), empty
        self.register_buffer("weights", torch.tensor(weights), persistent=False)
        self.register_buffer("far_weights", torch.tensor(far_weights or weights), persistent=False)
        self.register_buffer("bounds", bounds, persistent=False)
        self.width = sum(getattr(member, "width", 1) for member in members)

    def forward(self, x: Features) -> Mixture | DensityMixture:
        dists = [
            calibrated(member(x), sharpness, self.empty)
            for member, sharpness in zip(self.members, self.sharpness, strict=True)
        ]
        mixture = DensityMixture if dists[0].task == "reals" else Mixture
        weights = self.weights.lerp(self.far_weights, self._farness(x))
        return mixture(dists, weights.log().expand(len(dists[0]), -1))

    def _farness(self, x: Features) -> Tensor:
        """`[B or 1, 1]`, from 0 within the bounds to 1."""
        if self.bounds is None:
            return self.weights.new_zeros(1, 1)
        low, high = self.bounds
        unit = (_FAR * (high - low)).where(high > low, torch.inf)  # members ignore a constant
        beyond = [
            ((block - block.clamp(low, high)).abs() / unit).amax(1, keepdim=True)
            for block in dense_blocks(x, len(low), 1)
        ]
        return torch.cat(beyond).clamp(max=1).to(self.weights.dtype)
