"""Softmax regressions for targets with several classes each."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from mlchain.distributions import Categorical
from mlchain.errors import InputError, check_count
from mlchain.heads.base import Head
from mlchain.heads.classifier_chain import as_order
from mlchain.heads.regressor_chain import precedes
from mlchain.linear import Features, Linear

MAX_LINKED_CLASSES = 4096


class IndependentClasses(Head):
    """One softmax regression for each target, of which target j has `sizes[j]` classes.

    >>> IndependentClasses(in_features=5, sizes=[3, 2])(torch.randn(4, 5))
    Categorical(rows=4, labels=2)
    """

    task = "classes"
    separable = True

    def __init__(self, in_features: int, sizes: Sequence[int]) -> None:
        super().__init__()
        for size in sizes:
            check_count("A target's number of classes", size, most=2**16)
        self.sizes, self.shape = list(sizes), (max(sizes), len(sizes))
        self.linear = Linear(in_features, max(sizes) * len(sizes))

    @classmethod
    def prepare(cls, x: Features, y: Tensor, **options: Any) -> dict[str, Any]:
        return {"sizes": (y.nan_to_num(0).amax(0) + 1).long().tolist(), **options}

    def initialise(self, y: Tensor) -> None:
        counts = torch.full(self.shape, 0.5).scatter_add(
            0, y.nan_to_num(0).long(), 1.0 * ~y.isnan()
        )
        self.linear.make_constant(counts.log().flatten())

    def forward(self, x: Features) -> Categorical:
        return Categorical(self.linear(x).unflatten(1, self.shape), self.sizes)


class MulticlassChain(IndependentClasses):
    """Softmax regressions that each also see the classes of the targets before them in `order`.

    >>> MulticlassChain(in_features=5, sizes=[3, 2], order=[1, 0])(torch.randn(4, 5))
    Categorical(rows=4, labels=2)
    """

    order: Tensor | None
    allowed: Tensor

    def __init__(
        self, in_features: int, sizes: Sequence[int], order: Sequence[int] | Tensor | None = None
    ) -> None:
        if max(sizes) * len(sizes) > MAX_LINKED_CLASSES:
            raise InputError(
                f"{len(sizes):,} targets of up to {max(sizes):,} classes pass a chain's limit of "
                f"{MAX_LINKED_CLASSES:,} for their product. Use model=multiclass_independent, or "
                "model=regressor_chain for real targets."
            )
        super().__init__(in_features, sizes)
        self.register_buffer("order", as_order(order, len(sizes)), persistent=False)
        self.register_buffer("allowed", precedes(self.order, len(sizes)), persistent=False)
        self.label_weights = nn.Parameter(torch.zeros(*self.shape[::-1], *self.shape))

    def forward(self, x: Features) -> Categorical:
        links = self.label_weights * self.allowed[:, None, None]
        return Categorical(self.linear(x).unflatten(1, self.shape), self.sizes, links, self.order)
