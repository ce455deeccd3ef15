"""One logistic regression a label."""

from torch import Tensor

from mlchain.distributions import Factorized
from mlchain.heads.base import Head, prior_logits
from mlchain.linear import Features, Linear


def no_row_is_empty(y: Tensor) -> bool:
    return bool((y == 1).any(1).all())


class BinaryRelevance(Head):
    """Independent labels: P(y_i = 1 | x) = sigmoid(w_i . x + b_i).

    >>> import torch
    >>> BinaryRelevance(in_features=5, num_labels=3)(torch.randn(2, 5))
    Factorized(rows=2, labels=3)
    """

    separable = True

    def __init__(self, in_features: int, num_labels: int) -> None:
        super().__init__()
        self.linear = Linear(in_features, num_labels)

    def initialise(self, y: Tensor) -> None:
        self.linear.make_constant(prior_logits(y))

    def forward(self, x: Features) -> Factorized:
        return Factorized(self.linear(x))
