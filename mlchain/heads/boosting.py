"""Gradient-boosted trees for each real target, with errors that the targets share."""

from typing import Any

import torch
from torch import Tensor

from mlchain.distributions import Gaussian
from mlchain.errors import check_count
from mlchain.heads.leaves import Leaves
from mlchain.heads.real import (
    MAX_LINKED_TARGETS,
    _RealHead,
    capped,
    error_covariance,
    pilot_rows,
    scale_floors,
)
from mlchain.linear import Features

_DISTANCE = 12  # the learning rate times the number of trees


class BoostedTrees(_RealHead):
    """Normal targets, each around the sum of `values [N]` over the leaves of its own trees.

    The trees come target by target, and minimise the squared error (Friedman, 2002). `scale` and
    `factors` give the covariance of a pilot model's errors on rows that it has not seen. `nodes`
    are the arguments of `Leaves`.

    >>> x = torch.randn(20, 5)
    >>> BoostedTrees(5, **BoostedTrees.prepare(x, x[:, :2].sign(), trees=10))(x[:3])
    Gaussian(rows=3, labels=2)
    """

    fitted_by_prepare = True
    values: Tensor
    scale: Tensor
    factors: Tensor

    def __init__(
        self, in_features: int, values: Tensor, scale: Tensor, factors: Tensor, **nodes: Tensor
    ) -> None:
        super().__init__()
        self.leaves = Leaves(in_features, **nodes)
        self.width = len(self.leaves.roots)
        for name, tensor in {"values": values, "scale": scale, "factors": factors}.items():
            self.register_buffer(name, tensor, persistent=False)

    @classmethod
    def prepare(
        cls,
        x: Features,
        y: Tensor,
        weight: Tensor | None = None,
        cap: float | None = None,
        trees: int = 300,
        learning_rate: float | None = None,
        **options: Any,
    ) -> dict[str, Any]:
        """The pilot also shows where to stop, if that is short of `trees`."""
        from mlchain.adapters.boosting import boost  # it loads scikit-learn

        check_count("A Gaussian's number of targets", y.shape[1], most=MAX_LINKED_TARGETS)
        check_count("trees", trees, most=2**16)
        rate = min(_DISTANCE / trees, 0.5) if learning_rate is None else learning_rate
        options |= {"learning_rate": rate}
        weight, held = torch.ones(len(y)) if weight is None else weight, pilot_rows(len(y))
        errors = y = capped(y, cap)
        if held.any():
            pilot = boost(x, y, weight * ~held, trees, **options)
            values, leaves = pilot.pop("values"), Leaves(x.shape[1], **pilot)
            stages = values[leaves(x)[held]].unflatten(1, (y.shape[1], -1)).cumsum(2)
            misses = y[held, :, None] - stages
            best = int((weight[held] @ misses.square().nansum(1)).argmin())
            # More rows bear more trees, and one too many costs less than one too few.
            trees = min(2 * (best + 1), trees)
            errors = misses[..., trees - 1]
        return error_covariance(errors, scale_floors(y)) | boost(x, y, weight, trees, **options)

    def forward(self, x: Features) -> Gaussian:
        means = self.values[self.leaves(x)].unflatten(1, (len(self.scale), -1)).sum(2)
        return Gaussian(means / self.scale, self.scale, factors=self.factors)
