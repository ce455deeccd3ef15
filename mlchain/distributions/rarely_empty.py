"""A distribution with most of the empty set's mass handed to the other sets."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from mlchain.distributions.joint import Joint
from mlchain.distributions.outcomes import (
    DEFAULT_SAMPLING,
    Outcomes,
    Sampling,
    SizeMarginals,
    TopSets,
)


class RarelyEmpty(Joint):
    """P(y) in proportion to `inner`'s, but with the empty set's multiplied by `factor`.

    A linear chain or independent labels cannot learn that every row has some label.

    >>> from mlchain.distributions import Factorized
    >>> RarelyEmpty(Factorized(torch.zeros(1, 1)), factor=0.25).marginals()
    tensor([[0.8000]])
    """

    per_row = ("log_empty", "total", "inner")

    def __init__(self, inner: Joint, factor: float) -> None:
        self.inner, self.factor, self.num_labels = inner, factor, inner.num_labels
        nothing = torch.zeros(len(inner), self.num_labels, device=inner.device, dtype=inner.dtype)
        self.log_empty = inner._log_prob(nothing).clamp(max=0)
        self.total = factor * self.log_empty.exp() - self.log_empty.expm1()

    def _log_prob(self, y: Tensor) -> Tensor:
        return self.inner._log_prob(y) + math.log(self.factor) * ~y.any(-1) - self.total.log()

    def log_prob(self, y: Tensor) -> Tensor:
        y = self.as_targets(y)
        whole = self.inner.log_prob(y)
        empty = self.log_empty.where(~(y == 1).any(-1), -torch.inf)
        share = (empty - whole).nan_to_num(-torch.inf).clamp(max=0).exp()
        return whole.maximum(empty) + (1 - share + share * self.factor).log() - self.total.log()

    def log_prob_table(self) -> Tensor:
        table = self.inner.log_prob_table() - self.total.log()[:, None]
        return torch.cat([table[:, :1] + math.log(self.factor), table[:, 1:]], 1)

    def condition(self, y: Tensor) -> "RarelyEmpty":
        return RarelyEmpty(self.inner.condition(y), self.factor)

    def row_cost(self, sampling: Sampling) -> int:
        return self.inner.row_cost(sampling)

    def marginals(self, sampling: Sampling = DEFAULT_SAMPLING) -> Tensor:
        return (self.inner.marginals(sampling) / self.total[:, None]).clamp(max=1)

    def size_marginals(self, sampling: Sampling = DEFAULT_SAMPLING) -> SizeMarginals:
        positive = self.inner.size_marginals(sampling).positive / self.total[:, None, None]
        return SizeMarginals(positive, self.factor * self.log_empty.exp() / self.total)

    def _sampled(self, sampling: Sampling) -> Outcomes:
        labels, weights = self.inner.outcomes(sampling)
        weights = weights.where(labels.any(-1), weights * self.factor)
        return Outcomes(labels, weights / weights.sum(-1, keepdim=True))

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        draws = self.inner.sample(sample_shape).reshape(-1, self.num_labels).clone()
        again = torch.arange(len(draws), device=self.device)
        while True:
            refused = torch.rand(len(again), device=self.device) >= self.factor
            again = again[refused & ~draws[again].any(-1)]
            if not len(again):
                return draws.view(*sample_shape, len(self), self.num_labels)
            # A row may be copied for each of its draws, so a few at a time.
            for some in again.split(4096):
                draws[some] = self.inner[some % len(self)].sample()

    def _top_sets(self, k: int, budget: int | None) -> TopSets:
        if self.enumerable:
            return super()._top_sets(k, budget)
        found = self.inner.top_sets(k + 1, budget)
        ceiling = (found.log_prob[:, -1] + found.gap).nan_to_num(0, 0) - self.total.log()
        # Rounding in the two ways to a set's probability should not open a gap.
        return self.best_of(found.labels, k, ceiling - 1e-4)
