"""Gradient-boosted trees for each real target, with errors that the targets share."""

from typing import Any

import torch
from torch import Tensor

from mlchain.distributions import Gaussian
from mlchain.errors import InputError, check_count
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
_FEWEST_FEATURES = 2  # that a split tries: with one, it has no choice


class BoostedTrees(_RealHead):
    """Normal targets, each around the sum of `values [N]` over the leaves of its own trees.

    The trees come target by target, and minimise the squared error (Friedman, 2002). `scale` and
    `factors` give the covariance of a pilot model's errors on rows that it has not seen. `nodes`
    are the arguments of `Leaves`.

    >>> x = torch.randn(20, 5)
    >>> BoostedTrees(5, **BoostedTrees.prepare(x, x[:, :2].sign(), trees=10))(x[:3])
    Gaussian(rows=3, labels=2)
    """

    fitted_by_prepare = local = True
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
        max_features: float = 1.0,
        **options: Any,
    ) -> dict[str, Any]:
        """The pilot also shows where each target stops, if that is short of `trees`."""
        from mlchain.adapters.boosting import boost  # it loads scikit-learn

        check_count("A Gaussian's number of targets", y.shape[1], most=MAX_LINKED_TARGETS)
        check_count("trees", trees, most=2**16)
        rate = min(_DISTANCE / trees, 0.5) if learning_rate is None else learning_rate
        if not 0 < rate <= 1:
            raise InputError(f"model.learning_rate must be above 0 and at most 1, not {rate!r}.")
        if not 0 < max_features <= 1:
            raise InputError(f"model.max_features is a share, up to 1, not {max_features!r}.")
        tried = min(max(int(max_features * x.shape[1]), _FEWEST_FEATURES), x.shape[1])
        options |= {"learning_rate": rate, "max_features": tried}
        weight, held = torch.ones(len(y)) if weight is None else weight, pilot_rows(len(y))
        errors = y = capped(y, cap)
        counts = torch.full((y.shape[1],), trees)
        if held.any():
            pilot = boost(x, y, weight * ~held, counts, **options)
            values, leaves = pilot.pop("values"), Leaves(x.shape[1], **pilot)
            stages = values[leaves(x)[held]].unflatten(1, (y.shape[1], -1)).cumsum(2)
            misses = y[held, :, None] - stages
            losses = torch.einsum("n,nlt->lt", weight[held], misses.square().nan_to_num(0))
            # More rows bear more trees, and one too many costs less than one too few.
            best = losses.argmin(1).maximum(losses.sum(0).argmin())
            counts = (2 * (best + 1)).clamp(max=trees)
            errors = misses[:, torch.arange(len(counts)), counts - 1]
        return error_covariance(errors, scale_floors(y)) | boost(x, y, weight, counts, **options)

    def forward(self, x: Features) -> Gaussian:
        means = self.values[self.leaves(x)].unflatten(1, (len(self.scale), -1)).sum(2)
        return Gaussian(means / self.scale, self.scale, factors=self.factors)
