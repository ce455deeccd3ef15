"""Task losses: what a prediction is judged on.

Each is called as `loss(y, prediction)`, broadcasts over `[..., L]` and returns `[...]`. The one
definition serves metrics, decoders and surrogate losses. Cells where `y` is NaN are left out.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from mlchain.errors import InputError
from mlchain.fast_ops import sort_rows_
from mlchain.precision import widened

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
        dtype = torch.promote_types(torch.promote_types(y.dtype, prediction.dtype), torch.float32)
        truth, chosen = y.to(dtype), prediction.to(dtype)
        if not y.is_floating_point():  # it has no gaps
            truth, chosen = torch.broadcast_tensors(truth, chosen)
            sums = [count.sum(-1, dtype=dtype) for count in (truth * chosen, truth, chosen)]
            return [*sums, torch.full_like(sums[0], truth.shape[-1])]
        observed = (truth * 0 + 1).nan_to_num(0)  # arithmetic is quicker than masks
        truth, chosen = truth.nan_to_num(0), chosen * observed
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
FEW_LABELS = 32  # up to here, comparing every pair is quicker than sorting
_PAIRS_AT_ONCE = 2**18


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
        dtype = torch.promote_types(torch.result_type(y, scores), torch.float32)
        return self.from_counts(*(count.to(dtype) for count in self.counts(y, scores)))

    def from_counts(self, twice_wrong: Tensor, positives: Tensor, negatives: Tensor) -> Tensor:
        return self.weight(positives, negatives) * twice_wrong / 2

    @staticmethod
    def counts(y: Tensor, scores: Tensor) -> list[Tensor]:
        """The arguments of `from_counts`, as whole numbers."""
        y, scores = torch.broadcast_tensors(y, scores)
        count = _count_by_pairs if y.shape[-1] <= FEW_LABELS else _count_by_sorting
        return count(y, _comparable(scores))


def sorted_scores(scores: Tensor, chosen: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's chosen scores in rising order, padded with infinity, and their number."""
    scores, counts = _comparable(scores).where(chosen, torch.inf), chosen.sum(-1)
    sort_rows_(scores)
    return scores[..., : int(counts.max()) if counts.numel() else 0].contiguous(), counts


def _comparable(scores: Tensor) -> Tensor:
    return widened(scores.detach()) if scores.is_floating_point() else scores.double()


def _count_by_sorting(y: Tensor, scores: Tensor) -> list[Tensor]:
    negative, negatives = sorted_scores(scores, y == 0)
    positive, positives = sorted_scores(scores, y == 1)
    below = torch.searchsorted(negative, positive)
    through = torch.searchsorted(negative, positive, right=True).minimum(negatives[..., None])
    real = torch.arange(positive.shape[-1], device=y.device) < positives[..., None]
    twice_right = ((below + through) * real).sum(-1)
    return [2 * positives * negatives - twice_right, positives, negatives]


def _count_by_pairs(y: Tensor, scores: Tensor) -> list[Tensor]:
    # Labels first, so that every operation runs along the rows.
    y, scores = (tensor.to(scores.dtype).movedim(-1, 0).contiguous() for tensor in (y, scores))
    positive, negative = y.nan_to_num(0), 1 - y.nan_to_num(1)
    scores = scores.nan_to_num()  # so that equal infinities tie
    if len(scores) * scores.numel() <= _PAIRS_AT_ONCE:
        lead = (scores - scores[:, None]).sign_().mul_(positive[:, None]).sum(0)
    else:
        lead = torch.zeros_like(scores)
        for score, is_positive in zip(scores, positive, strict=True):
            lead.addcmul_((scores - score).sign_(), is_positive)
    positives, negatives = positive.sum(0), negative.sum(0)
    return [positives * negatives + (lead * negative).sum(0), positives, negatives]
