"""The negative log-likelihood."""

from torch import Tensor

from mlchain.distributions import Joint
from mlchain.losses.base import Loss


class Logistic(Loss):
    """-log P(y | x), summed over the labels of a row. Unobserved labels (NaN) are summed out.

    >>> import torch
    >>> from mlchain.distributions import Factorized
    >>> Logistic()(Factorized(torch.zeros(1, 2)), torch.tensor([[1.0, torch.nan]]))
    tensor(0.6931)
    """

    needs = "log_prob"

    def per_row(self, dist: Joint, y: Tensor) -> Tensor:
        return -dist.log_prob(y)

    def per_label(self, dist: Joint, y: Tensor) -> Tensor | None:
        terms = dist.label_log_probs(y) if hasattr(dist, "label_log_probs") else None
        return None if terms is None else -terms
