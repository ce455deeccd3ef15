"""The pairwise conditional random field."""

import math
from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor
from torch.nn import functional

from mlchain.distributions.joint import Joint
from mlchain.distributions.outcomes import (
    DEFAULT_SAMPLING,
    Outcomes,
    Sampling,
    SizeMarginals,
    TopSets,
)
from mlchain.distributions.pairwise_scores import PairwiseScores
from mlchain.distributions.walk import bernoulli_log_prob
from mlchain.precision import product
from mlchain.tracing import has_gaps


class Pairwise(PairwiseScores, Joint):
    """P(y) in proportion to exp(unary . y + sum over i < j of y_i * y_j * pairwise[i, j]).

    The arguments are those of `PairwiseScores`. It is `exact` on sequences, trees and forests of
    any size, and on any graph of up to 20 labels. Otherwise probabilities are estimated by Gibbs
    sampling, and top sets come from a search whose `gap` bounds what it missed.

    Ghamrawi and McCallum, CIKM 2005.

    >>> Pairwise(torch.zeros(1, 2), torch.tensor([[0.0, math.log(5)], [0, 0]])).marginals()
    tensor([[0.7500, 0.7500]])
    """

    common_sets: Tensor | None = None

    @property
    def exact(self) -> bool:
        return self.links.exact

    def scorer(self) -> PairwiseScores:
        return PairwiseScores(self.unary, self.links.weights, self.links.graph)

    def condition(self, y: Tensor) -> "Pairwise":
        return cast(Pairwise, super().condition(y))

    def _log_coupling(self) -> Tensor:
        return self.by_rows(lambda part: part.links.log_coupling(part.unary), self.links.cost())

    def log_normaliser(self) -> Tensor:
        """The log of the sum of exp(score) over all label sets, `[B]`."""
        return self._log_coupling() - functional.logsigmoid(-self.unary).sum(-1)

    def _log_prob(self, y: Tensor) -> Tensor:
        own = bernoulli_log_prob(self.unary, y).sum(-1)
        return own + self.links.score(y) - self._log_coupling()

    def log_prob(self, y: Tensor) -> Tensor:
        """log P(y) for `y [..., B, L]`. Labels that are NaN are summed out."""
        y = self.as_targets(y)
        if not has_gaps(y):
            return self._log_prob(y)
        flat = y.reshape(-1, self.num_labels)
        rows = torch.arange(len(flat), device=self.device) % len(self)
        given = self[rows].condition(flat)._log_coupling().view(y.shape[:-1])
        return _observed_terms(self.unary, y) + given - self._log_coupling()

    def log_prob_to_fit(self, y: Tensor) -> Tensor:
        """The likelihood where it is exact. Otherwise the pseudo-likelihood, which compares only
        sets one flip apart, times the likelihood given that the set is one of `common_sets`."""
        if self.exact:
            return self.log_prob(y)
        if self.common_sets is None:
            return self.pseudo_log_prob(y)
        y, sets = self.as_targets(y), self.common_sets.to(self.unary)
        # A gap makes these NaN, and so leaves its row out.
        is_common = (product(2 * y - 1, sets.T) == y.sum(-1, keepdim=True)).any(-1)
        among = self.score(y.nan_to_num(0)) - self.score_table(sets).logsumexp(-1)
        return self.pseudo_log_prob(y) + among * is_common

    def pseudo_log_prob(self, y: Tensor) -> Tensor:
        y = self.as_targets(y)
        if not has_gaps(y):
            return bernoulli_log_prob(self.unary + self.links.pull(y), y).sum(-1)
        if self.exact:
            return super().pseudo_log_prob(y)
        return self.by_rows(Pairwise._pseudo_with_gaps, self.num_labels**2, y)

    def _pseudo_with_gaps(self, y: Tensor) -> Tensor:
        """Sums out each gap on its own, with the row's other gaps at their mean field."""
        known, missing = y.nan_to_num(0), y.isnan()
        logits = self.unary + self.links.pull(known)
        fields = logits + self.links.pull(logits.sigmoid() * missing)
        rows, gaps = missing.nonzero().T
        weights = self.links.matrix[gaps]
        without = fields[rows, gaps, None] - known[rows] * weights
        messages = functional.softplus(without + weights) - functional.softplus(without)
        return _observed_terms(logits.index_add(0, rows, messages), y)

    def log_prob_table(self) -> Tensor:
        return self.score_table(self._all_sets()).log_softmax(-1)

    def row_cost(self, sampling: Sampling) -> int:
        exact = max(self.num_labels**2, 2**self.num_labels if self.enumerable else 0)
        return max(exact, self.links.cost(1 if self.enumerable else sampling.count))

    def marginals(self, sampling: Sampling = DEFAULT_SAMPLING) -> Tensor:
        cost = self.links.cost(1 if self.exact else sampling.count)
        return self.by_rows(lambda part: part.links.marginals(part.unary, sampling), cost)

    def size_marginals(self, sampling: Sampling = DEFAULT_SAMPLING) -> SizeMarginals:
        return self.links.size_marginals(self.unary, sampling)

    def _sampled(self, sampling: Sampling) -> Outcomes:
        return self.links.outcomes(self.unary, sampling)

    @torch.no_grad()
    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        count = math.prod(sample_shape)
        cost = self.links.cost(max(count, 1))
        draws = self.by_rows(lambda part: part.links.sample(part.unary, count), cost)
        return draws.transpose(0, 1).reshape(*sample_shape, *self.unary.shape)

    def _top_sets(self, k: int, budget: int | None) -> TopSets:
        def best(part: Pairwise) -> TopSets:
            labels, gap = part.links.best(part.unary, k)
            return TopSets(labels, part._log_prob(labels.transpose(0, 1)).T, gap)

        return self.by_rows(best, self.links.cost(k))


def _observed_terms(logits: Tensor, y: Tensor) -> Tensor:
    return bernoulli_log_prob(logits, y.nan_to_num(0)).masked_fill(y.isnan(), 0).sum(-1)
