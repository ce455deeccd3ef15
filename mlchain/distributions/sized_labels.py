"""Each label's probability together with the size of its label set, and no more."""

import torch
from torch import Tensor
from torch.nn import functional

from mlchain.distributions.base import as_rows
from mlchain.distributions.factorized import Factorized
from mlchain.distributions.outcomes import DEFAULT_SAMPLING, Sampling, SizeMarginals
from mlchain.distributions.probabilistic import Probabilistic
from mlchain.errors import InputError
from mlchain.precision import widened


class SizedLabels(Probabilistic):
    """P(y_i = 1, |y| = s) = sigmoid(logits[:, i]) * softmax(size_logits[:, :, i])[:, s - 1].

    Shapes: `logits [B, L + 1]`, whose last column is the logit of the empty set, and
    `size_logits [B, S, L]`. This is no distribution over label sets, so it has no joint mode:
    `argmax` is the marginal mode.

    >>> SizedLabels(torch.zeros(1, 3), torch.zeros(1, 2, 2)).size_marginals().positive
    tensor([[[0.2500, 0.2500],
             [0.2500, 0.2500]]])
    """

    per_row = ("logits", "size_logits")

    def __init__(self, logits: Tensor, size_logits: Tensor) -> None:
        self.logits, self.size_logits = as_rows(logits, "logits"), widened(size_logits)
        self.num_labels = count = logits.shape[1] - 1
        shape = size_logits.shape
        if len(shape) != 3 or shape[::2] != (len(logits), count) or not 1 <= shape[1] <= count:
            raise InputError(f"`size_logits` must be [{len(logits)}, 1 to {count}, {count}].")

    def label_log_probs(self, y: Tensor) -> Tensor:
        """log P(y_i, y_i * |y|) for each label and then log P(y is empty or not), `[B, L + 1]`.

        A row with a gap has no known size, and gives only its observed labels' terms.
        """
        size = y.sum(-1, keepdim=True)
        terms = Factorized(self.logits).label_log_probs(torch.cat([y, 1 - size.clamp(max=1)], -1))
        rows, labels = (y * size > 0).nonzero().unbind(1)
        classes = size[rows, 0].long().clamp(max=self.size_logits.shape[1]) - 1
        sizes = functional.cross_entropy(
            self.size_logits[rows, :, labels], classes, reduction="none"
        )
        return terms.index_put((rows, labels), -sizes, accumulate=True)

    def row_cost(self, sampling: Sampling) -> int:
        return self.num_labels * self.size_logits.shape[1]

    def marginals(self, sampling: Sampling = DEFAULT_SAMPLING) -> Tensor:
        return self.logits[:, :-1].sigmoid()

    def size_marginals(self, sampling: Sampling = DEFAULT_SAMPLING) -> SizeMarginals:
        positive = self.marginals()[:, None] * self.size_logits.softmax(1)
        return SizeMarginals(positive.mT, self.logits[:, -1].sigmoid())

    def argmax(self) -> Tensor:
        return (self.logits[:, :-1] > 0).to(self.dtype)
