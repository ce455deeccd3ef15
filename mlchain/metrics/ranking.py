"""Metrics of how scores [B, L] order each row's labels. Only the order matters."""

from typing import Any

import torch
from torch import Tensor

from mlchain.losses.task import Rank, RankWeight, per_pair
from mlchain.metrics.checks import check_scores
from mlchain.metrics.row_mean import RowMean, TaskLossMetric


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
        scores, order = preds.double().sort(-1)
        y = target.gather(-1, order)
        first_tied = torch.searchsorted(scores, scores)
        positive, observed = y == 1, ~y.isnan()
        hits, seen = (
            m.flip(-1).cumsum(-1).flip(-1).gather(-1, first_tied) for m in (positive, observed)
        )
        total = (hits.double() / seen).where(positive, 0).sum(-1)
        true = positive.sum(-1)
        self.add((total / true).where(true > 0, 1), observed.any(-1))
