"""The likelihood of labels that were dropped or added at known rates."""

import math
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from mlchain.distributions import Chain, Factorized, Joint
from mlchain.distributions.joint import LIKELIHOOD_SAMPLING
from mlchain.distributions.outcomes import DEFAULT_SAMPLING, Sampling, all_label_sets
from mlchain.distributions.walk import bernoulli_log_prob
from mlchain.errors import InputError
from mlchain.losses.base import Loss, Reduction
from mlchain.precision import product

_NEVER = 1e-30  # for a rate of 0, whose logarithm would spoil products and gradients


class NoisyLogistic(Loss):
    """-log sum over clean y of P(y | x) P(recorded labels | y), so the model learns the clean y.

    A true label is `dropped`, and a false one `added`, with these probabilities: one number, or
    one for each label. NaN is summed out. The sum is exact for independent labels and for up to
    12 labels, and importance-sampled otherwise.

    >>> NoisyLogistic(dropped=0.5)(Factorized(torch.zeros(1, 1)), torch.ones(1, 1)).neg().exp()
    tensor(0.2500)
    """

    needs = "log_prob"

    def __init__(
        self,
        dropped: float | Sequence[float] = 0.0,
        added: float | Sequence[float] = 0.0,
        reduction: Reduction = "mean",
    ) -> None:
        super().__init__(reduction)
        try:
            rates = (torch.as_tensor(rate, dtype=torch.float64) for rate in (dropped, added))
            self.rates = torch.stack(torch.broadcast_tensors(*rates)).view(2, -1)
        except (RuntimeError, TypeError, ValueError) as error:
            raise InputError("dropped and added are each a number, or one a label.") from error
        if not ((self.rates >= 0).all() and (self.rates.sum(0) < 1).all()):
            raise InputError(
                f"dropped and added must be at least 0 and sum to less than 1, not {dropped} and "
                f"{added}."
            )

    def _evidence(self, dist: Joint, y: Tensor) -> tuple[Tensor, Tensor]:
        """log P(recorded label | clean label), for a clean 0 and a clean 1."""
        if not isinstance(dist, Joint):
            raise InputError("loss=noisy needs a joint model of 0/1 labels, such as br or pcc.")
        if self.rates.shape[1] not in (1, dist.num_labels):
            raise InputError(
                f"There are {dist.num_labels} labels, but {self.rates.shape[1]} rates of noise."
            )
        y = dist.as_targets(y)
        dropped, added = self.rates.to(y)
        off, on = (y * p + (1 - y) * (1 - p) for p in (added, 1 - dropped))
        return off.nan_to_num(1).clamp(min=_NEVER).log(), on.nan_to_num(1).clamp(min=_NEVER).log()

    def per_label(self, dist: Joint, y: Tensor) -> Tensor | None:
        if not isinstance(dist, Factorized):
            return None
        off, on = self._evidence(dist, y)
        zero, one = (bernoulli_log_prob(dist.logits, bit) for bit in (0, 1))
        return -torch.logaddexp(zero + off, one + on)

    def per_row(self, dist: Joint, y: Tensor) -> Tensor:
        if (terms := self.per_label(dist, y)) is not None:
            return terms.sum(-1)
        off, on = self._evidence(dist, y)
        if dist.enumerable:
            return -dist.by_rows(_summed, dist.row_cost(DEFAULT_SAMPLING), off, on)
        # A chain guides its own draws, so it needs fewer.
        sampling = LIKELIHOOD_SAMPLING if isinstance(dist, Chain) else DEFAULT_SAMPLING
        return -dist.by_rows(partial(_sampled, sampling), dist.row_cost(sampling), off, on)


def _summed(dist: Joint, off: Tensor, on: Tensor) -> Tensor:
    sets = all_label_sets(dist.num_labels, on).T
    return (dist.log_prob_table() + product(off, 1 - sets) + product(on, sets)).logsumexp(-1)


def _sampled(sampling: Sampling, dist: Joint, off: Tensor, on: Tensor) -> Tensor:
    """Draw clean labels from a chain that leans toward the recorded ones."""
    with torch.no_grad():
        if isinstance(dist, Chain):
            guide = dist
        else:
            logits = dist.marginals(sampling).logit(1e-6)
            guide = Chain(logits, logits.new_zeros(dist.num_labels, dist.num_labels))
        unknown = torch.full_like(on, torch.nan)
        clean, log_proposal = guide.shifted(on - off)._propose(unknown, sampling)
        log_weights = on.where(clean > 0, off).sum(-1) - log_proposal - math.log(len(clean))
    return (dist._log_prob(clean) + log_weights).logsumexp(0)
