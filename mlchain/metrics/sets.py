"""Example-wise metrics of 0/1 predictions, [B, L]: each row is scored, then rows are averaged."""

from typing import Any

from torch import Tensor

from mlchain.losses import task
from mlchain.metrics.row_mean import TaskLossMetric


class HammingLoss(TaskLossMetric):
    """The share of all observed labels that are wrong.

    >>> import torch
    >>> HammingLoss()(torch.tensor([[1, 0, 0, 0]]), torch.tensor([[1, 1, 0, 0]])).item()
    0.25
    """

    over_cells = True

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(task.Hamming(), **kwargs)


class SubsetZeroOneLoss(TaskLossMetric):
    """The share of rows with any observed label wrong."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(task.SubsetZeroOne(), **kwargs)


class _Similarity(TaskLossMetric):
    higher_is_better = True

    def compute(self) -> Tensor:
        return 1 - super().compute()


class ExampleFBeta(_Similarity):
    """(1 + beta^2) |y and h| / (beta^2 |y| + |h|), and 1 where both sets are empty."""

    def __init__(self, beta: float = 1.0, **kwargs: Any) -> None:
        super().__init__(task.FBeta(beta), **kwargs)


class Jaccard(_Similarity):
    """|y and h| / |y or h|, and 1 where both sets are empty."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(task.Jaccard(), **kwargs)
