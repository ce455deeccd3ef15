"""F-beta from counts that are summed over rows, label by label."""

from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities.distributed import gather_all_tensors

from mlchain.errors import InputError
from mlchain.losses.task import FBeta
from mlchain.metrics.checks import check_sets
from mlchain.metrics.row_mean import blocks


def _gather(counts: Tensor, group: Any = None) -> list[Tensor]:
    """A process that saw no rows does not know the number of labels yet."""
    return list(torch.broadcast_tensors(*gather_all_tensors(counts, group)))


class _LabelCounts(Metric):
    is_differentiable = False
    higher_is_better = True
    full_state_update = False
    counts: Tensor  # hits, true, predicted and observed: [4, L], or [4, 1] before any row

    def __init__(self, beta: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**{"dist_sync_fn": _gather, **kwargs})
        self.loss = FBeta(beta)
        self.add_state("counts", torch.zeros(4, 1, dtype=torch.float64), dist_reduce_fx="sum")

    def update(self, preds: Tensor, target: Tensor) -> None:
        check_sets(preds, target)
        before, now = self.counts.shape[1], target.shape[1]
        if before != now and (before > 1 or self.counts.any()):
            raise InputError(f"Earlier batches had {before} labels, but this one has {now}.")
        for prediction, y in blocks(preds, target):
            counts = torch.stack(self.loss.counts(y.T, prediction.T))
            self.counts = self.counts + counts.to(self.counts)

    def _mean_score(self, counts: Tensor) -> Tensor:
        return 1 - self.loss.from_counts(*counts)[counts[3] > 0].mean()


class MicroFBeta(_LabelCounts):
    """F-beta of all observed cells together, from 0/1 predictions [B, L].

    >>> MicroFBeta()(torch.tensor([[1, 0], [0, 1]]), torch.tensor([[1, 1], [0, 0]])).item()
    0.5
    """

    def compute(self) -> Tensor:
        return self._mean_score(self.counts.sum(1, keepdim=True))


class MacroFBeta(_LabelCounts):
    """The mean of each label's F-beta, from 0/1 predictions [B, L].

    A label that is never true and never predicted scores 1. One never observed is left out.

    >>> MacroFBeta()(torch.tensor([[1, 0], [0, 1]]), torch.tensor([[1, 1], [0, 0]])).item()
    0.5
    """

    def compute(self) -> Tensor:
        return self._mean_score(self.counts)
