"""Task losses: what a prediction is judged on.

Each is called as `loss(y, prediction)`, broadcasts over `[..., L]` and returns `[...]`. The one
definition serves metrics, decoders and surrogate losses. Cells where `y` is NaN are left out.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from mlchain.errors import InputError

TaskLoss = Callable[[Tensor, Tensor], Tensor]


class CountLoss:
    """A task loss that depends on counts alone, so that matrix products can evaluate it."""

    def from_counts(self, hits: Tensor, true: Tensor, predicted: Tensor, labels: Tensor) -> Tensor:
        """The loss from the numbers of labels in both sets, in each set, and observed."""
        raise NotImplementedError

    def __call__(self, y: Tensor, prediction: Tensor) -> Tensor:
        return self.from_counts(*self.counts(y, prediction))

    @staticmethod
    def counts(y: Tensor, prediction: Tensor) -> list[Tensor]:
        """The arguments of `from_counts`, summed over the last dimension."""
        dtype = torch.promote_types(torch.result_type(y, prediction), torch.float32)
        observed = ~y.isnan()
        truth, chosen = y.to(dtype).nan_to_num(0), prediction.to(dtype) * observed
        counts = (truth * chosen, truth, chosen, observed)
        return [count.sum(-1, dtype=dtype) for count in counts]


@dataclass(frozen=True)
class Hamming(CountLoss):
    """The share of labels that are wrong."""

    def from_counts(self, hits: Tensor, true: Tensor, predicted: Tensor, labels: Tensor) -> Tensor:
        return (true + predicted - 2 * hits) / labels.clamp(min=1)


@dataclass(frozen=True)
class SubsetZeroOne(CountLoss):
    """1 unless every label is right."""

    def from_counts(self, hits: Tensor, true: Tensor, predicted: Tensor, labels: Tensor) -> Tensor:
        return (true + predicted - 2 * hits).clamp(max=1)


@dataclass(frozen=True)
class FBeta(CountLoss):
    """1 - (1 + beta^2) |y and h| / (beta^2 |y| + |h|), and 0 where both sets are empty."""

    beta: float = 1.0

    def __post_init__(self) -> None:
        if not 0 < self.beta < float("inf"):
            raise InputError(f"beta must be a positive number, not {self.beta}.")

    def from_counts(self, hits: Tensor, true: Tensor, predicted: Tensor, labels: Tensor) -> Tensor:
        total = self.beta**2 * true + predicted
        return (total - (1 + self.beta**2) * hits) / total.where(total > 0, 1)


@dataclass(frozen=True)
class Jaccard(CountLoss):
    """1 - |y and h| / |y or h|, and 0 where both sets are empty."""

    def from_counts(self, hits: Tensor, true: Tensor, predicted: Tensor, labels: Tensor) -> Tensor:
        union = true + predicted - hits
        return (union - hits) / union.clamp(min=1)


RankWeight = Callable[[Tensor, Tensor], Tensor]


def per_pair(positives: Tensor, negatives: Tensor) -> Tensor:
    """The weight 1 / (positives * negatives), and 0 for a row with no such pair."""
    pairs = positives * negatives
    return (pairs > 0) / pairs.clamp(min=1)


@dataclass(frozen=True)
class Rank:
    """The weighted number of (positive, negative) pairs that the scores put in the wrong order.

    A tie costs 1/2. `weight(positives, negatives)` maps a row's label counts to its weight.
    """

    weight: RankWeight = per_pair

    def __call__(self, y: Tensor, scores: Tensor) -> Tensor:
        y, scores = torch.broadcast_tensors(y, scores)
        dtype = torch.promote_types(scores.dtype, torch.float32)
        scores, order = scores.to(dtype).sort(-1)
        y = y.gather(-1, order)
        positive, negative = y == 1, y == 0
        seen = negative.cumsum(-1, dtype=dtype)
        negatives = seen[..., -1]
        # Negatives strictly below, and up to the end of, each label's run of tied scores.
        step = scores[..., 1:] != scores[..., :-1]
        edge = torch.ones_like(positive[..., :1])
        below = ((seen - negative.to(dtype)) * torch.cat([edge, step], -1)).cummax(-1).values
        ends = seen.where(torch.cat([step, edge], -1), torch.inf)
        through = ends.flip(-1).cummin(-1).values.flip(-1)
        wrong = (positive * (negatives[..., None] - (below + through) / 2)).sum(-1)
        return self.weight(positive.sum(-1, dtype=dtype), negatives) * wrong
