"""Cost-sensitive multi-class classification over label sets."""

from typing import Any

import torch
from torch import Tensor

from mlchain.distributions import Distribution, SetScores
from mlchain.losses.base import Loss, Reduction
from mlchain.losses.names import as_task_loss
from mlchain.losses.task import CountLoss, TaskLoss
from mlchain.precision import product


class CostSensitive(Loss):
    """Trains a label powerset for any task loss: -sum over k of gain_k * log softmax(scores)_k.

    A set's gain is how much less it costs than the row's worst set. The best softmax is in
    proportion to the expected gains, so its argmax is the listed set with the lowest risk.
    Unobserved labels are left out of the costs.

    >>> dist = SetScores(torch.zeros(1, 2), torch.tensor([[0, 1], [1, 1]]))
    >>> CostSensitive("hamming")(dist, torch.tensor([[1, 1]]))
    tensor(0.3466)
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
        costs = self._costs(dist, dist.as_targets(y))
        gains = costs.amax(-1, keepdim=True) - costs
        return -(gains * dist.set_scores.log_softmax(-1)).sum(-1)

    @torch.no_grad()
    def _costs(self, dist: SetScores, y: Tensor) -> Tensor:
        sets, loss = dist.label_sets, self.task_loss
        if not isinstance(loss, CountLoss):
            return dist.by_rows(
                lambda _, truth: loss(*torch.broadcast_tensors(truth[:, None], sets)).to(sets),
                sets.numel(),
                y,
            )
        truth, observed = y.nan_to_num(0), (~y.isnan()).to(y)
        hits, predicted = product(truth, sets.T), product(observed, sets.T)
        return loss.from_counts(hits, truth.sum(-1)[:, None], predicted, observed.sum(-1)[:, None])
