"""Cost-sensitive multi-class classification over label sets."""

from typing import Any

import torch
from torch import Tensor

from mlchain.distributions import Distribution, SetScores
from mlchain.losses.base import Loss, Reduction
from mlchain.losses.names import as_task_loss, check_finite
from mlchain.losses.task import CountLoss, TaskLoss
from mlchain.precision import product


class CostSensitive(Loss):
    """Trains a label powerset for any task loss, by regressing each set's score on minus its cost.

    The loss is the variance over the sets of score + cost. At its minimum the scores are minus the
    conditional risks, up to a constant, so their argmax is the listed set with the lowest risk.
    Unobserved labels are left out of the costs.

    >>> dist = SetScores(torch.zeros(1, 2), torch.tensor([[0, 1], [1, 1]]))
    >>> CostSensitive("hamming")(dist, torch.tensor([[1, 1]]))
    tensor(0.0625)
    """

    needs = "set_scores"
    calibrated = False

    def __init__(self, task_loss: TaskLoss | str = "f1", reduction: Reduction = "mean") -> None:
        super().__init__(reduction)
        self.task_loss = as_task_loss(task_loss)

    def check(self, dist: Distribution) -> None:
        super().check(dist.scorer())

    def per_row(self, dist: Any, y: Tensor) -> Tensor:
        dist = dist.scorer()
        errors = dist.set_scores + self._costs(dist, dist.as_targets(y))
        return (errors - errors.mean(-1, keepdim=True)).square().mean(-1)

    @torch.no_grad()
    def _costs(self, dist: SetScores, y: Tensor) -> Tensor:
        sets, loss = dist.label_sets, self.task_loss
        if not isinstance(loss, CountLoss):
            return dist.by_rows(
                lambda _, truth: check_finite(loss(truth[:, None], sets)).to(sets),
                sets.numel(),
                y,
            )
        truth, observed = y.nan_to_num(0), (~y.isnan()).to(y)
        hits, predicted = product(truth, sets.T), product(observed, sets.T)
        return loss.from_counts(hits, truth.sum(-1)[:, None], predicted, observed.sum(-1)[:, None])
