"""A task loss as it is given: by name, or as a user's own function."""

import torch
from torch import Tensor, nn

from mlchain.errors import InputError
from mlchain.losses.task import CountLoss, FBeta, Hamming, Jaccard, Rank, SubsetZeroOne, TaskLoss
from mlchain.registry import unknown
from mlchain.tracing import occurs

TASK_LOSSES: dict[str, TaskLoss] = {
    "hamming": Hamming(),
    "subset_zero_one": SubsetZeroOne(),
    "f1": FBeta(1.0),
    "f2": FBeta(2.0),
    "f0.5": FBeta(0.5),
    "jaccard": Jaccard(),
}


class OwnLoss(nn.Module):
    """A user's task loss. A result of another shape would broadcast into a wrong answer."""

    def __init__(self, loss: TaskLoss) -> None:
        super().__init__()
        self.loss = loss

    def forward(self, y: Tensor, prediction: Tensor) -> Tensor:
        y, prediction = torch.broadcast_tensors(y, prediction)
        losses = self.loss(y, prediction)
        if not isinstance(losses, Tensor) or losses.shape != y.shape[:-1]:
            found = list(losses.shape) if isinstance(losses, Tensor) else type(losses).__name__
            raise InputError(
                f"A task loss must reduce the last dimension only, as `.sum(-1)` does. For labels "
                f"{list(y.shape)}, it gave {found} instead of a tensor {list(y.shape[:-1])}."
            )
        return losses


def check_finite(losses: Tensor) -> Tensor:
    if occurs(~losses.isfinite().all(), "The task loss is not finite."):
        raise InputError(
            "The task loss is not finite on these labels. It must be a number for every pair of "
            "label sets, also two empty ones, and leave out unobserved labels (NaN)."
        )
    return losses


def as_task_loss(loss: TaskLoss | str) -> TaskLoss:
    if callable(loss):
        return loss if isinstance(loss, CountLoss | Rank | OwnLoss) else OwnLoss(loss)
    if loss not in TASK_LOSSES:
        raise unknown("task loss", loss, TASK_LOSSES)
    return TASK_LOSSES[loss]
