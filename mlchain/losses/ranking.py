"""Convex surrogates of the rank loss."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from mlchain.distributions import Scores
from mlchain.distributions.base import chunk_size
from mlchain.losses.base import Loss, Reduction
from mlchain.losses.task import RankWeight, per_pair
from mlchain.registry import unknown

_LARGEST_EXPONENT = 20


def _exp(z: Tensor) -> Tensor:
    """e^z, continued along its tangent where squared gradients would come near overflow."""
    capped = z.clamp(max=_LARGEST_EXPONENT)
    return capped.exp() * (1 + (z - capped))


# Each is a function of the margin's negative.
SURROGATES: dict[str, Callable[[Tensor], Tensor]] = {
    "exponential": _exp,
    "logistic": functional.softplus,
    "hinge": lambda z: (1 + z).relu(),
}
WEIGHTS: dict[str, RankWeight] = {
    "per_pair": per_pair,
    "uniform": lambda positives, negatives: torch.ones_like(positives),
}


class _RankSurrogate(Loss):
    needs = "scores"
    calibrated = False
    decoders = ("ranking",)
    surrogates = tuple(SURROGATES)

    def __init__(
        self,
        surrogate: str = "logistic",
        weight: RankWeight | str = "per_pair",
        reduction: Reduction = "mean",
    ) -> None:
        super().__init__(reduction)
        if surrogate not in self.surrogates:
            raise unknown("surrogate", surrogate, self.surrogates)
        if not callable(weight) and weight not in WEIGHTS:
            raise unknown("rank weight", weight, WEIGHTS)
        self.surrogate, self.smooth = surrogate, surrogate != "hinge"
        self.weight = weight if callable(weight) else WEIGHTS[weight]

    def row_weights(self, y: Tensor) -> Tensor:
        positives, negatives = y.nansum(-1), (1 - y).nansum(-1)
        return torch.as_tensor(self.weight(positives, negatives)).to(y).expand_as(positives)


class PairwiseRank(_RankSurrogate):
    """w(y) times the sum of surrogate(f_i - f_j) over pairs of a positive i and a negative j.

    The surrogate is `exponential` (BoosTexter), `logistic` (LLLR) or `hinge` (RankSVM), and none is
    consistent for rank loss. `weight` is `per_pair`, `uniform`, or a function as in `Rank`.
    Unobserved labels are in no pair. Memory grows with B * L, not with the number of pairs.

    >>> PairwiseRank("hinge")(Scores(torch.tensor([[0.5, 0.0]])), torch.tensor([[1, 0]]))
    tensor(0.5000)
    """

    def per_row(self, dist: Scores, y: Tensor) -> Tensor:
        y, scores = dist.as_targets(y), dist.scores
        if self.surrogate == "exponential":  # the sum over pairs is a product of two sums
            lowest = torch.finfo(scores.dtype).min / 4
            positive, negative = (-scores).where(y == 1, lowest), scores.where(y == 0, lowest)
            return self.row_weights(y) * _exp(positive.logsumexp(-1) + negative.logsumexp(-1))
        total, gradient = self._over_pairs(scores.detach(), y)
        # The last term is 0, and hands the gradient to autograd.
        return self.row_weights(y) * (total + (gradient * (scores - scores.detach())).sum(-1))

    def _over_pairs(self, scores: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """Each row's sum and its gradient, from a chunk of the positive cells at a time."""
        total, gradient = scores.new_zeros(len(scores)), torch.zeros_like(scores)
        negative = scores.where(y == 0, -torch.inf)
        step = max(1, chunk_size(scores.device) // scores.shape[1])
        for cells in (y == 1).nonzero().split(step):
            rows, labels = cells.unbind(1)
            deficits = negative.index_select(0, rows).sub_(scores[rows, labels, None])
            terms = SURROGATES[self.surrogate](deficits)
            slopes = deficits.sigmoid_() if self.smooth else terms.sign()
            total.index_add_(0, rows, terms.sum(1))
            gradient.index_add_(0, rows, slopes)
            gradient[rows, labels] -= slopes.sum(1)
        return total, gradient


class UnivariateRank(_RankSurrogate):
    """Weighted binary relevance: c * w(y) times the sum of surrogate((2 y_i - 1) f_i) over labels.

    The surrogate is `exponential` or `logistic`, and both are consistent for the rank loss with
    that weight. The constant c gives a row with one positive label the weight 1, so that `l2`
    means what it does for other losses. Dembczynski, Kotlowski and Huellermeier, ICML 2012.

    >>> UnivariateRank("exponential")(Scores(torch.zeros(1, 2)), torch.tensor([[1, 0]]))
    tensor(2.)
    """

    surrogates = ("exponential", "logistic")

    def per_row(self, dist: Scores, y: Tensor) -> Tensor:
        return self.per_label(dist, dist.as_targets(y)).sum(-1)

    def per_label(self, dist: Scores, y: Tensor) -> Tensor:
        unit = self.row_weights(torch.eye(1, dist.num_labels, device=y.device, dtype=y.dtype))
        weights = self.row_weights(y) / unit.where(unit > 0, 1)
        terms = SURROGATES[self.surrogate](dist.scores * (1 - 2 * y).nan_to_num(0))
        return terms.masked_fill(y.isnan(), 0) * weights[:, None]
