"""What every training loss is."""

from typing import Any, ClassVar, Literal

import numpy as np
from torch import Tensor, nn

from mlchain.distributions import Distribution
from mlchain.distributions.base import as_tensor, check_distribution
from mlchain.errors import InputError

Reduction = Literal["mean", "sum", "none"]


class Loss(nn.Module):
    """`loss(dist, y)` is the mean over rows, their sum, or with `reduction="none"` `[B]`.

    `needs` is the query that it asks. A loss that is not `smooth` cannot be fitted by L-BFGS.
    One that is not `calibrated` trains a scorer, and the trained model gives no probabilities.
    If its targets move with the model, L-BFGS fits it in up to `rounds` rounds, each on the
    targets that `freeze` gives at its start. In a round of several `passes`, `freeze` is given its
    own last answer each time.
    `decoders` names what such a model should decode with by default.
    The search for a penalty starts at `first_l2`.
    """

    needs: ClassVar[str]
    decoders: ClassVar[tuple[str, ...]] = ()
    smooth: bool = True
    calibrated: bool = True
    rounds: int = 0
    passes: int = 1
    first_l2: float = 1.0

    def __init__(self, reduction: Reduction = "mean") -> None:
        super().__init__()
        if reduction not in ("mean", "sum", "none"):
            raise InputError(f"reduction must be mean, sum or none, not {reduction!r}.")
        self.reduction = reduction

    def forward(self, dist: Distribution, y: Tensor) -> Tensor:
        check_distribution(dist, self)
        self.check(dist)
        if isinstance(y, (list, np.ndarray)):  # a union of these does not compile
            y = as_tensor(y, "y")
        # Queries broadcast their labels, which here would pair rows with the wrong ones.
        if isinstance(y, Tensor) and y.shape[:-1] != (len(dist),):
            raise InputError(
                f"Expected labels of shape [{len(dist)}, {dist.num_labels}], not {list(y.shape)}."
            )
        losses = self.per_row(dist, y)
        if self.reduction == "none":
            return losses
        return losses.sum() / (max(losses.numel(), 1) if self.reduction == "mean" else 1)

    def check(self, dist: Distribution) -> None:
        """Refuse a distribution that this loss cannot train."""
        dist.require(self.needs, self)

    def freeze(self, dist: Any, y: Tensor) -> Any:
        """What stands in for `y` during a round."""
        return y

    def per_row(self, dist: Any, y: Tensor) -> Tensor:
        """Each row's loss, `[B]`."""
        raise NotImplementedError

    def smoothed(self) -> "Loss":
        """The form of this loss on which L-BFGS descends."""
        return self

    def caveat(self, dist: Any) -> str:
        """What a training run should say is approximate about this loss on `dist`, if anything."""
        return getattr(dist, "caveat", "")

    def per_label(self, dist: Any, y: Tensor) -> Tensor | None:
        """The terms `[B, L]` of `per_row` if it is such a sum: labels can then be fitted apart."""
        return None
