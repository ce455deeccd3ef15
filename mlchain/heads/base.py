"""What every head is."""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from mlchain.linear import Features


class Head(nn.Module):
    """Turns features `[B, D]`, dense or sparse, into a distribution.

    What training reads from a head:

    - Parameters named `*bias` go unpenalised. Those named `label_*` link labels, and get a
      penalty of their own.
    - `task` is the kind of target.
    - `candidates` holds, simplest first, what validation tries for an option set to "auto".
    - If `separable`, the last dimension of every parameter is the label, and each label's term
      of the loss depends on its own column alone.
    - L-BFGS may stop once a step gains less than `tolerance` of the objective.
    - A head that is not `full_batch` is fitted by Adam even on a linear encoder.
    - `width` is how many numbers it makes for a row, if its weights do not show that.
    - A head that is `fitted_by_prepare` learns from the features as they are. It takes no encoder,
      and its `prepare` also gets the rows' `weight [N]`.
    - A `local` head answers from nearby training rows, so it is flat beyond their range, and gets
      copies of a row as one weighted row.
    """

    task: ClassVar[str] = "labels"
    candidates: ClassVar[dict[str, tuple[Any, ...]]] = {}
    fitted_by_prepare: ClassVar[bool] = False
    local: ClassVar[bool] = False
    width: int = 1
    tolerance: float = 0.0
    separable: bool = False
    full_batch: bool = True

    @classmethod
    def prepare(cls, x: Features, y: Tensor, **options: Any) -> dict[str, Any]:
        """The fit stage that is not gradient descent.

        From the training rows and the user's options, work out the constructor's arguments
        other than `in_features`. They are saved with the model: JSON values and tensors only.
        """
        return {"num_labels": y.shape[1], **options}

    def initialise(self, y: Tensor) -> None:
        """Move to a good start for fitting the training labels `y`."""


def prior_logits(y: Tensor) -> Tensor:
    """Each label's smoothed log-odds, `[L]`."""
    return torch.log(((y == 1).sum(0) + 0.5) / ((y == 0).sum(0) + 0.5))
