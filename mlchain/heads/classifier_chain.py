"""Logistic regressions that each see the labels before them."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from mlchain.distributions import Chain, HiddenLayer
from mlchain.errors import InputError, check_count
from mlchain.heads.base import Head, prior_logits
from mlchain.linear import Features, Linear

MAX_LABELS = 16_384


def as_order(order: Sequence[int] | Tensor | None, num_labels: int) -> Tensor | None:
    """`order` as a checked permutation of the label columns."""
    if order is None:
        return None
    places = order.tolist() if isinstance(order, Tensor) else list(order)
    if len(places) != num_labels or set(places) != set(range(num_labels)):
        raise InputError(f"order must list each of 0 to {num_labels - 1} once, not {order}.")
    return torch.tensor(places, dtype=torch.long)


class ClassifierChain(Head):
    """P(y | x) as a product of P(y_j | x, earlier labels), trained in one pass.

    `order` lists the label columns from first to last; labels go in and come out in their own
    column order regardless. With `hidden` units, a layer shared by all labels also mixes the
    features with the earlier labels, as in NADE (Larochelle and Murray, AISTATS 2011).

    >>> ClassifierChain(in_features=5, num_labels=3, order=[2, 0, 1])(torch.randn(2, 5))
    Chain(rows=2, labels=3)
    """

    order: Tensor | None

    def __init__(
        self,
        in_features: int,
        num_labels: int,
        order: Sequence[int] | Tensor | None = None,
        hidden: int | None = 0,
    ) -> None:
        super().__init__()
        check_count("A chain's number of labels", num_labels, most=MAX_LABELS)
        check_count("hidden", hidden, least=0, most=2**16, optional=True)
        self.register_buffer("order", as_order(order, num_labels))
        self.linear = Linear(in_features, num_labels)
        self.label_weights = nn.Parameter(torch.zeros(num_labels, num_labels))
        self.separable = self.full_batch = not hidden
        self.context = Linear(in_features, hidden) if hidden else None
        if hidden:
            self.label_inputs = nn.Parameter(torch.randn(num_labels, hidden) * 0.3)
            self.output_weights = nn.Parameter(torch.randn(hidden, num_labels) * 0.3 / hidden**0.5)

    def initialise(self, y: Tensor) -> None:
        self.linear.make_constant(prior_logits(y if self.order is None else y[:, self.order]))

    def forward(self, x: Features) -> Chain:
        hidden = None
        if self.context is not None:
            hidden = HiddenLayer(self.context(x), self.label_inputs, self.output_weights)
        return Chain(self.linear(x), self.label_weights, self.order, hidden)
