"""Training a chain on the states that it reaches itself."""

from typing import Literal

import torch
from torch import Tensor

from mlchain.distributions.policy import Policy
from mlchain.errors import InputError
from mlchain.losses.decisions import DecisionLoss, Examples, fixing
from mlchain.losses.task import TaskLoss

_PATHS = 2


class Searn(DecisionLoss):
    """Follow the model, and at each step learn the label whose roll-out has the lower `task_loss`.

    On the way, each label is the true one with probability `truth_share`.

    After Daume, Langford and Marcu, Machine Learning 2009, with one policy that is refitted
    `rounds` times in place of their growing mixture of policies.

    >>> from mlchain.heads import GreedyChain
    >>> Searn("f1")(GreedyChain(5, 3)(torch.randn(2, 5)), torch.ones(2, 3)).shape
    torch.Size([])
    """

    def __init__(
        self,
        task_loss: TaskLoss | str = "f1",
        truth_share: float = 0.25,
        rounds: int = 8,
        reduction: Literal["mean", "sum", "none"] = "mean",
    ) -> None:
        super().__init__(task_loss, rounds, reduction)
        if not 0 <= truth_share <= 1:
            raise InputError(f"truth_share must be between 0 and 1, not {truth_share}.")
        self.truth_share = truth_share

    def examples(self, dist: Policy, y: Tensor) -> Examples:
        truth = fixing(dist.to_places(y))[:, None].expand(-1, _PATHS, -1)
        guided = torch.rand(truth.shape, device=dist.device) < self.truth_share
        return self.rolled_out(dist, y, dist.roll_out(truth.where(guided, 0)))


class PredictedLabels(DecisionLoss):
    """The logistic loss of each true label, given the model's own predictions of earlier ones.

    >>> from mlchain.heads import GreedyChain
    >>> PredictedLabels()(GreedyChain(5, 3)(torch.randn(2, 5)), torch.ones(2, 3)).shape
    torch.Size([])
    """

    def __init__(self, rounds: int = 8, reduction: Literal["mean", "sum", "none"] = "mean") -> None:
        super().__init__("hamming", rounds, reduction)

    def examples(self, dist: Policy, y: Tensor) -> Examples:
        gains = (2 * dist.to_places(y) - 1).nan_to_num(0)
        return Examples(gains[:, None], dist.to_places(dist.argmax())[:, None])
