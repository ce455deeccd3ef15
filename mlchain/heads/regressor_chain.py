"""Densities that each see the targets before them."""

from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from mlchain.distributions import Continuous, DensityChain, Gaussian
from mlchain.errors import check_count
from mlchain.heads.classifier_chain import as_order
from mlchain.heads.real import MAX_LINKED_TARGETS, Scale, _RealHead
from mlchain.linear import Features, Linear


def precedes(order: Tensor | None, count: int) -> Tensor:
    """`[L, L]`: whether target i comes before target j."""
    places = torch.arange(count) if order is None else order.argsort()
    return places[:, None] < places


class RegressorChain(_RealHead):
    """p(y | x) as a product of p(y_j | x, earlier targets), each a mixture of normals.

    Every component has a linear mean, a linear gate and its own scale. One component makes the
    targets jointly normal, and each link a ridge regression with alpha = l2. `order` lists the
    target columns from first to last. See Read and Martino, Neurocomputing 2020.

    >>> RegressorChain(in_features=5, num_targets=3, components=2)(torch.randn(4, 5))
    DensityChain(rows=4, labels=3)
    """

    candidates: ClassVar[dict[str, tuple[Any, ...]]] = {"components": (1, 2, 3, 5, 8)}
    separable = True
    order: Tensor | None
    allowed: Tensor

    def __init__(
        self,
        in_features: int,
        num_targets: int,
        components: int = 1,
        order: Sequence[int] | Tensor | None = None,
        floor: Tensor | None = None,
    ) -> None:
        super().__init__()
        check_count("A chain's number of targets", num_targets, most=MAX_LINKED_TARGETS)
        check_count("components", components, most=64)
        self.components, outputs = components, 1 if components == 1 else 2 * components
        self.register_buffer("order", as_order(order, num_targets), persistent=False)
        self.register_buffer("allowed", precedes(self.order, num_targets), persistent=False)
        self.linear = Linear(in_features, outputs * num_targets)
        self.label_weights = nn.Parameter(torch.zeros(num_targets, outputs, num_targets))
        self.scale = Scale((components, num_targets), floor)
        if components > 1:
            spread = torch.linspace(-1, 1, components)[:, None]
            self.centre_bias = nn.Parameter(spread.repeat(1, num_targets))

    @torch.no_grad()
    def initialise(self, y: Tensor) -> None:
        self.linear.make_constant(torch.zeros_like(self.linear.bias))
        if self.components > 1:
            # Each component starts on its own slice of the target's sorted values.
            levels = (torch.arange(self.components)[:, None] + 0.5) / self.components
            places = (levels * (~y.isnan()).sum(0)).long()
            centres = y.sort(0).values.gather(0, places).nan_to_num(0)
            self.centre_bias.copy_(centres + 0.1 * self.centre_bias)
            self.scale.bias.sub_(0.7)
            # A mixture would creep on for thousands of steps that do little for new rows.
            self.tolerance = min(max(3e-9 * y.numel(), 3e-5), 3e-4)

    def forward(self, x: Features) -> Continuous:
        links = self.label_weights * self.allowed[:, None]
        if self.components == 1:
            return Gaussian(self.linear(x), self.scale()[0], links[:, 0])
        inputs = self.linear(x).unflatten(1, links.shape[1:])
        return DensityChain(inputs, links, self.centre_bias.clone(), self.scale(), self.order)
