"""Errors on targets with several classes each."""

from torch import Tensor
from torchmetrics import Metric

from mlchain.metrics.row_mean import TaskLossMetric


def wrong_share(y: Tensor, prediction: Tensor) -> Tensor:
    """The share of a row's observed targets that have the wrong class."""
    return (y - prediction).abs().clamp(max=1).nanmean(-1)


def any_wrong(y: Tensor, prediction: Tensor) -> Tensor:
    return wrong_share(y, prediction).ceil()


def class_metrics() -> dict[str, Metric]:
    """Fresh metrics for class numbers."""
    return {
        "hamming_loss": TaskLossMetric(wrong_share),
        "subset_zero_one_loss": TaskLossMetric(any_wrong),
    }
