"""Metrics that are a mean over rows."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric

from mlchain.errors import InputError
from mlchain.losses.task import CountLoss, Rank, TaskLoss
from mlchain.metrics.checks import check_scores, check_sets, check_shapes


def blocks(preds: Tensor, target: Tensor) -> Iterable[tuple[Tensor, Tensor]]:
    """Runs of rows that fit a CPU's cache, and whose counts are exact in float32."""
    rows = max((1 << 17 if preds.is_cpu else 1 << 24) // preds.shape[1], 1)
    if len(preds) <= rows:
        return [(preds.detach(), target)]
    return zip(preds.detach().split(rows), target.split(rows), strict=True)


class RowMean(Metric):
    """A float64 sum and a count of rows. With no rows, the mean is NaN."""

    is_differentiable = False
    full_state_update = False

    def __init__(self, variant: object = "", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        # MetricCollection merges metrics whose states have the same names and agree after one
        # batch, as any two losses do on a perfect batch. So each definition names its own state.
        self._sums = f"{type(self).__name__}({variant!r})".replace(".", "_")
        self.add_state(self._sums, torch.zeros(2, dtype=torch.float64), dist_reduce_fx="sum")

    def add(self, values: Tensor, counted: Tensor) -> None:
        """Add the values of the rows, each as many times as `counted` says."""
        total = (values.detach() * counted).where(counted > 0, 0).sum(dtype=torch.float64)
        sums = getattr(self, self._sums)
        setattr(self, self._sums, sums + torch.stack([total, counted.sum()]).to(sums.device))

    def compute(self) -> Tensor:
        total, rows = getattr(self, self._sums)
        return total / rows


class TaskLossMetric(RowMean):
    """The mean of `task_loss(target, preds)` over the rows that have an observed target.

    Both are [B, L]. The loss gets the NaN targets of the other rows, and must leave them out.

    >>> absolute = TaskLossMetric(lambda y, prediction: (y - prediction).abs().nanmean(-1))
    >>> absolute(torch.tensor([[2.0, 9.0]]), torch.tensor([[1.0, torch.nan]])).item()
    1.0
    """

    higher_is_better = False
    over_cells = False

    def __init__(self, task_loss: TaskLoss, **kwargs: Any) -> None:
        super().__init__(task_loss, **kwargs)
        self.task_loss = task_loss

    def update(self, preds: Tensor, target: Tensor) -> None:
        loss = self.task_loss
        if isinstance(loss, CountLoss):
            check_sets(preds, target)
            counts = _row_counts(loss, preds, target)
            self.add(loss.from_counts(*counts), counts[-1] if self.over_cells else counts[-1] > 0)
        elif isinstance(loss, Rank):
            check_scores(preds, target)
            wrong, positives, negatives = _row_counts(loss, preds, target)
            self.add(loss.from_counts(wrong, positives, negatives), positives * negatives > 0)
        else:
            check_shapes(preds, target)
            self._add_checked(loss(target.double(), preds.double()), ~target.isnan().all(-1))

    def _add_checked(self, losses: Tensor, counted: Tensor) -> None:
        if losses.shape != counted.shape:
            raise InputError(
                f"A task loss must return one value a row, {list(counted.shape)}, "
                f"not {list(losses.shape)}."
            )
        if (losses.isnan() & counted).any():
            raise InputError("The task loss gave NaN. It must leave out the cells where y is NaN.")
        self.add(losses, counted)


def _row_counts(loss: CountLoss | Rank, preds: Tensor, target: Tensor) -> tuple[Tensor, ...]:
    counts = [torch.stack(loss.counts(y, prediction)) for prediction, y in blocks(preds, target)]
    return torch.cat(counts, 1).double().unbind()
