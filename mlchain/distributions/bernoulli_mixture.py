"""A mixture of independent labels, stacked in one tensor."""

from typing import Self

from torch import Tensor

from mlchain.distributions.base import Distribution, as_rows
from mlchain.distributions.factorized import Factorized
from mlchain.distributions.mixture import Mixture
from mlchain.distributions.outcomes import DEFAULT_SAMPLING, Sampling, SizeMarginals
from mlchain.distributions.walk import bernoulli_log_prob
from mlchain.errors import InputError
from mlchain.precision import product, widened
from mlchain.tracing import has_gaps

_IMPOSSIBLE = -1e30  # stands for -inf in products, where 0 * -inf would be NaN


class BernoulliMixture(Mixture):
    """P(y) = sum over m of softmax(gates)[:, m] * Factorized(logits[:, m]).P(y).

    Shapes: `logits [B, M, L]`, `gates [B, M]`. Likelihoods, marginals and size marginals are exact
    for any number of labels.

    >>> import torch
    >>> BernoulliMixture(torch.tensor([[[9.0, 9], [-9, -9]]]), torch.zeros(1, 2)).marginals()
    tensor([[0.5000, 0.5000]])
    """

    per_row = ("log_weights", "logits")  # type: ignore[assignment]

    def __init__(self, logits: Tensor, gates: Tensor) -> None:
        if logits.ndim != 3 or logits.shape[:2] != gates.shape:
            raise InputError("Expected logits [rows, members, labels] and gates [rows, members].")
        self.logits = widened(logits)
        self.log_weights = as_rows(gates, "gates").log_softmax(-1)
        self.num_labels = logits.shape[2]

    @property
    def members(self) -> list[Factorized]:  # type: ignore[override]
        return [Factorized(logits) for logits in self.logits.unbind(1)]

    def __getitem__(self, rows: slice | Tensor) -> Self:
        return Distribution.__getitem__(self, rows)

    def is_defined(self) -> bool:
        return Distribution.is_defined(self)

    def _by_value(self) -> list[Tensor]:
        """log P(y_i = 0) and log P(y_i = 1), each `[B, L, M]`."""
        return [bernoulli_log_prob(self.logits, bit).clamp(min=_IMPOSSIBLE).mT for bit in (0, 1)]

    def _log_prob(self, y: Tensor) -> Tensor:
        if y.ndim == 2:
            terms = bernoulli_log_prob(self.logits, y.nan_to_num(0)[:, None])
            terms = terms.masked_fill(y.isnan()[:, None], 0) if has_gaps(y) else terms
            return (terms.sum(-1) + self.log_weights).logsumexp(-1)
        off, on = self._by_value()
        sets = y.flatten(0, -3).transpose(0, 1)
        terms = product((1 - sets).nan_to_num(0), off) + product(sets.nan_to_num(0), on)
        return (terms + self.log_weights[:, None]).logsumexp(-1).T.reshape(y.shape[:-1])

    def log_prob(self, y: Tensor) -> Tensor:
        return self._log_prob(self.as_targets(y))

    def log_prob_table(self) -> Tensor:
        sets, (off, on) = self._all_sets(), self._by_value()
        terms = product(off.mT, 1 - sets.T) + product(on.mT, sets.T)
        return (terms + self.log_weights[..., None]).logsumexp(1)

    def row_cost(self, sampling: Sampling) -> int:
        sets = 2**self.num_labels if self.enumerable else sampling.count * self.num_labels
        return self.logits.shape[1] * max(sets, self.num_labels**2)

    def marginals(self, sampling: Sampling = DEFAULT_SAMPLING) -> Tensor:
        return (self.log_weights.exp()[..., None] * self.logits.sigmoid()).sum(1).clamp(max=1)

    def size_marginals(self, sampling: Sampling = DEFAULT_SAMPLING) -> SizeMarginals:
        weights = self.log_weights.exp()
        stacked = Factorized(self.logits.flatten(0, 1)).size_marginals()
        positive, empty = (part.unflatten(0, weights.shape) for part in stacked)
        return SizeMarginals((weights[..., None, None] * positive).sum(1), (weights * empty).sum(1))
