"""Logistic losses that care less about the labels they already get right."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from mlchain.distributions import Scores
from mlchain.errors import InputError
from mlchain.losses.base import Loss, Reduction


class Asymmetric(Loss):
    """-(1 - p)^gamma_positive log p for a positive label, -q^gamma_negative log(1 - q) otherwise.

    Here p is the sigmoid of the score, and q = max(p - margin, 0). The best p is not the label's
    probability, so this trains a scorer. Ridnik et al., ICCV 2021.

    >>> Asymmetric()(Scores(torch.tensor([[0.0, -3.0]])), torch.tensor([[1, 0]]))
    tensor(0.6931)
    """

    needs = "scores"
    calibrated = False

    def __init__(
        self,
        gamma_positive: float = 0.0,
        gamma_negative: float = 4.0,
        margin: float = 0.05,
        reduction: Reduction = "mean",
    ) -> None:
        super().__init__(reduction)
        for gamma in (gamma_positive, gamma_negative):
            if not 0 <= gamma < math.inf:
                raise InputError(f"gamma must be a number of at least 0, not {gamma}.")
        if not 0 <= margin < 1:
            raise InputError(f"margin must be at least 0 and below 1, not {margin}.")
        self.gamma_positive, self.gamma_negative = gamma_positive, gamma_negative
        self.margin = margin

    def per_row(self, dist: Scores, y: Tensor) -> Tensor:
        return self.per_label(dist, dist.as_targets(y)).sum(-1)

    def per_label(self, dist: Scores, y: Tensor) -> Tensor:
        z = dist.scores
        surprise = functional.softplus(z)  # -log(1 - p)
        positive = (-self.gamma_positive * surprise).exp() * functional.softplus(-z)
        q = (z.sigmoid() - self.margin).clamp(min=1e-30)
        if self.margin:
            surprise = -torch.log1p(-q)
        negative = q**self.gamma_negative * surprise
        return positive.where(y == 1, negative).masked_fill(y.isnan(), 0)


class Focal(Asymmetric):
    """-(1 - p)^gamma log p, where p is what the sigmoid gives to a label's true value.

    It trains a scorer, whose sign is still the marginal mode. Lin et al., ICCV 2017.

    >>> Focal()(Scores(torch.zeros(1, 1)), torch.tensor([[1]]))
    tensor(0.1733)
    """

    def __init__(self, gamma: float = 2.0, reduction: Reduction = "mean") -> None:
        super().__init__(gamma, gamma, 0.0, reduction)
