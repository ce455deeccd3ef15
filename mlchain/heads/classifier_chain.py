"""Logistic regressions that each see the labels before them."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from mlchain.distributions import Chain, HiddenLayer
from mlchain.distributions.markov import MAX_MEMORY, MarkovChain
from mlchain.errors import InputError, check_count
from mlchain.heads.base import Head, prior_logits
from mlchain.heads.label_graph import Edges, as_order, parents_first, reach
from mlchain.heads.order_search import search_order
from mlchain.linear import Features, Linear

MAX_LABELS = 16_384


class ClassifierChain(Head):
    """P(y | x) as a product of P(y_j | x, earlier labels), trained in one pass.

    `order` lists the label columns from first to last; labels go in and come out in their own
    column order regardless. With `hidden` units, a layer shared by all labels also mixes the
    features with the earlier labels, as in NADE (Larochelle and Murray, AISTATS 2011).

    A label sees all earlier ones, or only the last `memory` of them, or only its parents in
    `edges`, a list of [parent, child] columns. If no link spans more than 10 places, the result
    is a `MarkovChain`. For `order="search"`, `prepare` looks for an order that fits well.

    >>> ClassifierChain(in_features=5, num_labels=3, order=[2, 0, 1])(torch.randn(2, 5))
    Chain(rows=2, labels=3)
    """

    order: Tensor | None
    mask: Tensor | None

    def __init__(
        self,
        in_features: int,
        num_labels: int,
        order: Sequence[int] | Tensor | None = None,
        hidden: int | None = 0,
        memory: int | None = None,
        edges: Edges | None = None,
    ) -> None:
        super().__init__()
        check_count("A chain's number of labels", num_labels, most=MAX_LABELS)
        check_count("hidden", hidden, least=0, most=2**16, optional=True)
        check_count("memory", memory, optional=True)
        if bool(hidden) + (memory is not None) + (edges is not None) > 1:
            raise InputError(
                "hidden, memory and edges each decide which labels a label sees. Set only one. "
                "For hidden units over the features alone, use encoder=mlp."
            )
        order, mask = as_order(order, num_labels), None
        if edges is not None:
            order, mask = parents_first(edges, order, num_labels)
        if memory is not None:
            mask = torch.ones(num_labels, num_labels, dtype=torch.bool).triu(1).tril(memory)
        self.register_buffer("order", order)
        self.register_buffer("mask", mask, persistent=False)
        self.reach = None if mask is None else reach(mask)
        self.linear = Linear(in_features, num_labels)
        self.label_weights = nn.Parameter(torch.zeros(num_labels, num_labels))
        self.separable = self.full_batch = not hidden
        self.context = Linear(in_features, hidden) if hidden else None
        if hidden:
            self.label_inputs = nn.Parameter(torch.randn(num_labels, hidden) * 0.3)
            self.output_weights = nn.Parameter(torch.randn(hidden, num_labels) * 0.3 / hidden**0.5)

    @classmethod
    def prepare(cls, x: Features, y: Tensor, **options: Any) -> dict[str, Any]:
        if isinstance(options.get("order"), str):
            if options["order"] != "search":
                raise InputError(f"order must be a list or search, not {options['order']!r}.")
            if options.get("memory") is not None or options.get("edges") is not None:
                raise InputError("order=search is for a full chain. Unset memory and edges.")
            options["order"] = search_order(x, y)
        return super().prepare(x, y, **options)

    def initialise(self, y: Tensor) -> None:
        self.linear.make_constant(prior_logits(y if self.order is None else y[:, self.order]))

    def forward(self, x: Features) -> Chain:
        hidden = None
        if self.context is not None:
            hidden = HiddenLayer(self.context(x), self.label_inputs, self.output_weights)
        weights = self.label_weights if self.mask is None else self.label_weights * self.mask
        if self.reach is not None and self.reach <= MAX_MEMORY:
            return MarkovChain(self.linear(x), weights, self.order, self.reach)
        return Chain(self.linear(x), weights, self.order, hidden)
