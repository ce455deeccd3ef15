"""A joint model that a margin loss has trained, so that only its ranking of sets has meaning."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from mlchain.distributions.base import Distribution
from mlchain.distributions.outcomes import Sampling

if TYPE_CHECKING:
    from mlchain.distributions.joint import Joint


def single_flips(y: Tensor) -> Tensor:
    """`[L, ..., L]`: the label sets `y [..., L]` with each label flipped in turn."""
    flips = torch.eye(y.shape[-1], device=y.device, dtype=y.dtype)
    return (y[..., None, :] - flips).abs().movedim(-2, 0)


class JointScores(Distribution):
    """A label set scores its log-probability under `joint`. The queries are `PairwiseScores`'."""

    per_row = ("joint",)

    def __init__(self, joint: "Joint") -> None:
        self.joint, self.num_labels = joint, joint.num_labels

    def argmax(self) -> Tensor:
        return self.joint.argmax()

    def score(self, y: Tensor) -> Tensor:
        return self.joint._log_prob(y)

    def score_table(self, sets: Tensor) -> Tensor:
        """The scores `[B, 2^L]` of `all_label_sets`."""
        return self.joint.log_prob_table()

    def flip_gains(self, y: Tensor) -> Tensor:
        return self.by_rows(
            lambda part, y: (part.score(single_flips(y)) - part.score(y)).T,
            self.num_labels * self.joint.row_cost(Sampling(1)),
            y,
        )

    def condition(self, y: Tensor) -> "JointScores":
        return JointScores(self.joint.condition(y))
