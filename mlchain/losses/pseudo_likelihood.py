"""A likelihood that needs no normaliser."""

from torch import Tensor

from mlchain.distributions import Joint
from mlchain.losses.base import Loss


class PseudoLikelihood(Loss):
    """-(sum over the observed labels i of log P(y_i | the other observed labels)).

    Besag, 1975.

    >>> import torch
    >>> from mlchain.distributions import Pairwise
    >>> PseudoLikelihood()(Pairwise(torch.zeros(1, 2), torch.zeros(2, 2)), torch.ones(1, 2))
    tensor(1.3863)
    """

    needs = "pseudo_log_prob"

    def per_row(self, dist: Joint, y: Tensor) -> Tensor:
        return -dist.pseudo_log_prob(y)
