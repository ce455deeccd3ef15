"""The names by which configs and saved models give a task loss."""

from mlchain.losses.task import FBeta, Hamming, Jaccard, SubsetZeroOne, TaskLoss
from mlchain.registry import unknown

TASK_LOSSES: dict[str, TaskLoss] = {
    "hamming": Hamming(),
    "subset_zero_one": SubsetZeroOne(),
    "f1": FBeta(1.0),
    "f2": FBeta(2.0),
    "f0.5": FBeta(0.5),
    "jaccard": Jaccard(),
}


def as_task_loss(loss: TaskLoss | str) -> TaskLoss:
    if callable(loss):
        return loss
    if loss not in TASK_LOSSES:
        raise unknown("task loss", loss, TASK_LOSSES)
    return TASK_LOSSES[loss]
