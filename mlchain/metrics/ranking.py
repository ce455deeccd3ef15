"""Metrics of how scores [B, L] order each row's labels. Only the order matters."""

from typing import Any

import torch
from torch import Tensor

from mlchain.losses.task import Rank, RankWeight, per_pair, sorted_scores
from mlchain.metrics.checks import check_scores
from mlchain.metrics.row_mean import RowMean, TaskLossMetric, blocks


class RankLoss(TaskLossMetric):
    """The weighted number of (positive, negative) pairs in the wrong order. A tie costs 1/2.

    `weight(positives, negatives)` defaults to 1 / (positives * negatives). Rows with no such pair
    are skipped.

    >>> RankLoss()(torch.tensor([[0.5, 0.5]]), torch.tensor([[1, 0]])).item()
    0.5
    """

    def __init__(self, weight: RankWeight = per_pair, **kwargs: Any) -> None:
        super().__init__(Rank(weight), **kwargs)


class AveragePrecision(RowMean):
    """Example-wise label ranking average precision, not the area under a label's PR curve.

    For each true label of a row, the share of true labels among those scored at least as high,
    averaged over the row's true labels and then over rows. A row with no true label scores 1.

    >>> AveragePrecision()(torch.tensor([[0.9, 0.5, 0.1]]), torch.tensor([[0, 1, 0]])).item()
    0.5
    """

    higher_is_better = True

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)

    def update(self, preds: Tensor, target: Tensor) -> None:
        check_scores(preds, target)
        for scores, y in blocks(preds, target):
            negative, negatives = sorted_scores(scores, y == 0)
            positive, positives = sorted_scores(scores, y == 1)
            hits = positives[:, None] - torch.searchsorted(positive, positive)
            misses = negatives[:, None] - torch.searchsorted(negative, positive)
            real = torch.arange(positive.shape[1], device=y.device) < positives[:, None]
            total = (hits.double() / (hits + misses)).where(real, 0).sum(-1)
            self.add((total / positives).where(positives > 0, 1), positives + negatives > 0)
