"""Models that know each label's probability together with the size of the label set."""

import torch
from torch import Tensor

from mlchain.distributions.base import Distribution
from mlchain.distributions.outcomes import DEFAULT_SAMPLING, Sampling, SizeMarginals
from mlchain.precision import product


class Probabilistic(Distribution):
    """Enough of P(y | x) for Hamming loss, the F-measure and rank loss."""

    def row_cost(self, sampling: Sampling) -> int:
        """About how many numbers of memory one row's expectations need."""
        return self.num_labels**2

    def size_marginals(self, sampling: Sampling = DEFAULT_SAMPLING) -> SizeMarginals:
        """P(y_i = 1, |y| = s) as `[B, L, S]`, and P(y is empty) as `[B]`."""
        raise NotImplementedError

    def marginals(self, sampling: Sampling = DEFAULT_SAMPLING) -> Tensor:
        """P(y_i = 1), `[B, L]`."""
        return self.by_rows(lambda part: part._marginals(sampling), self.row_cost(sampling))

    def _marginals(self, sampling: Sampling) -> Tensor:
        return self.size_marginals(sampling).positive.sum(-1)

    def top_labels(self, k: int, sampling: Sampling = DEFAULT_SAMPLING) -> torch.return_types.topk:
        """The `k` likeliest labels: their probabilities `values` and columns `indices`."""
        return self.marginals(sampling).topk(min(k, self.num_labels))

    def rank_scores(self, size_weights: Tensor, sampling: Sampling = DEFAULT_SAMPLING) -> Tensor:
        """Scores `[B, L]` in the order of E[y_i * size_weights[|y| - 1]]."""

        def weighted(part: Probabilistic) -> Tensor:
            positive = part.size_marginals(sampling).positive
            return product(positive, size_weights[: positive.shape[-1]])

        return self.by_rows(weighted, self.row_cost(sampling))
