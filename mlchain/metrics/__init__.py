"""torchmetrics classes over the task losses. Cells where the target is NaN are left out."""

from torchmetrics import Metric

from mlchain.metrics.at_k import NDCGAtK, PrecisionAtK, RecallAtK, at_k_metrics, propensities
from mlchain.metrics.classes import class_metrics
from mlchain.metrics.density import Coverage, EnergyScore, density_metrics
from mlchain.metrics.label_wise import MacroFBeta, MicroFBeta
from mlchain.metrics.likelihood import LogLoss
from mlchain.metrics.ranking import AveragePrecision, RankLoss
from mlchain.metrics.regression import ARRMSE, MAE, R2, RMSE, regression_metrics
from mlchain.metrics.row_mean import TaskLossMetric
from mlchain.metrics.sets import ExampleFBeta, HammingLoss, Jaccard, SubsetZeroOneLoss

__all__ = [
    "ARRMSE",
    "MAE",
    "R2",
    "RMSE",
    "AveragePrecision",
    "Coverage",
    "EnergyScore",
    "ExampleFBeta",
    "HammingLoss",
    "Jaccard",
    "LogLoss",
    "MacroFBeta",
    "MicroFBeta",
    "NDCGAtK",
    "PrecisionAtK",
    "RankLoss",
    "RecallAtK",
    "SubsetZeroOneLoss",
    "TaskLossMetric",
    "at_k_metrics",
    "class_metrics",
    "density_metrics",
    "propensities",
    "regression_metrics",
    "score_metrics",
    "set_metrics",
]


def set_metrics() -> dict[str, Metric]:
    """Fresh metrics for 0/1 predictions."""
    return {
        "hamming_loss": HammingLoss(),
        "subset_zero_one_loss": SubsetZeroOneLoss(),
        "example_f1": ExampleFBeta(),
        "micro_f1": MicroFBeta(),
        "macro_f1": MacroFBeta(),
        "jaccard": Jaccard(),
    }


def score_metrics() -> dict[str, Metric]:
    """Fresh metrics for scores or probabilities."""
    return {"rank_loss": RankLoss(), "average_precision": AveragePrecision()}
