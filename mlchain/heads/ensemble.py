"""A mixture of whole models."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from mlchain.distributions import DensityMixture, Mixture, Powerset, RarelyEmpty
from mlchain.heads.base import Head
from mlchain.heads.label_powerset import BackedOff
from mlchain.linear import Features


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
    its `sharpness` and the common `empty`. `model=auto` chooses all of these.

    >>> from mlchain.heads import BinaryRelevance, ClassifierChain
    >>> members = [BinaryRelevance(5, 3), ClassifierChain(5, 3)]
    >>> Ensemble(5, members, weights=[0.25, 0.75])(torch.randn(2, 5))
    Mixture(rows=2, labels=3)
    """

    log_weights: Tensor

    def __init__(
        self,
        in_features: int,
        members: Sequence[nn.Module],
        weights: Sequence[float],
        sharpness: Sequence[float] | None = None,
        empty: float = 1.0,
    ) -> None:
        super().__init__()
        self.members = nn.ModuleList(members).requires_grad_(False)
        self.sharpness, self.empty = sharpness or [1.0] * len(members), empty
        self.register_buffer("log_weights", torch.tensor(weights).log(), persistent=False)
        self.width = sum(getattr(member, "width", 1) for member in members)

    def forward(self, x: Features) -> Mixture | DensityMixture:
        dists = [
            calibrated(member(x), sharpness, self.empty)
            for member, sharpness in zip(self.members, self.sharpness, strict=True)
        ]
        mixture = DensityMixture if dists[0].task == "reals" else Mixture
        return mixture(dists, self.log_weights.expand(len(dists[0]), -1))
