"""The negative log-likelihood."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from mlchain.distributions import Distribution, Factorized
from mlchain.errors import InputError
from mlchain.losses.base import Loss, Reduction


class Logistic(Loss):
    """-log P(y | x), summed over the labels of a row. Unobserved labels (NaN) are summed out.

    For independent labels, `positive_weight` (one number, or one a label) multiplies the terms of
    positive labels. The loss adds log(weight) to the logits, which is the shift that the weight
    would cause, so the model's own probabilities stay calibrated.

    >>> Logistic()(Factorized(torch.zeros(1, 2)), torch.tensor([[1.0, torch.nan]]))
    tensor(0.6931)
    """

    needs = "log_prob"

    def __init__(
        self,
        reduction: Reduction = "mean",
        positive_weight: float | Sequence[float] | Tensor | None = None,
    ) -> None:
        super().__init__(reduction)
        self.positive_weight = weight = (
            None if positive_weight is None else torch.as_tensor(positive_weight).double()
        )
        if weight is not None and (weight.ndim > 1 or not weight.log().isfinite().all()):
            raise InputError("positive_weight must be a number above 0, or one for each label.")

    def check(self, dist: Distribution) -> None:
        weight = self.positive_weight
        if weight is not None and not isinstance(dist, Factorized):
            raise InputError("positive_weight needs independent labels. Use model=br.")
        if weight is not None and weight.numel() not in (1, dist.num_labels):
            raise InputError(f"Got {len(weight)} positive weights for {dist.num_labels} labels.")
        if not hasattr(dist, "label_log_probs"):
            super().check(dist)

    def per_row(self, dist: Any, y: Tensor) -> Tensor:
        if self.positive_weight is None and hasattr(dist, "log_prob"):
            return -getattr(dist, "log_prob_to_fit", dist.log_prob)(y)
        return self.per_label(dist, dist.as_targets(y)).sum(-1)  # type: ignore[union-attr]

    def per_label(self, dist: Any, y: Tensor) -> Tensor | None:
        if self.positive_weight is not None:
            weight = self.positive_weight.to(dist.logits)
            shifted = Factorized(dist.logits + weight.log())
            return -shifted.label_log_probs(y) * weight.where(y == 1, 1)
        terms = dist.label_log_probs(y) if hasattr(dist, "label_log_probs") else None
        return None if terms is None else -terms
