"""A chain that is trained for the decisions that it makes, one label after another."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from mlchain.distributions import HiddenLayer
from mlchain.distributions.outcomes import EXACT_LABELS
from mlchain.distributions.policy import LevelPolicy, NodePolicy, Policy
from mlchain.distributions.tree import Tree
from mlchain.errors import InputError, check_count
from mlchain.heads.base import Head, prior_logits
from mlchain.heads.label_graph import as_order
from mlchain.linear import Features, Linear
from mlchain.precision import widened
from mlchain.registry import unknown

MAX_LABELS = 4096
_FEW_LABELS = 6
_CLASSIFIERS = ("auto", "node", "level", "shared")


class GreedyChain(Head):
    """Binary classifiers that lead from the root of the tree of label sets to one leaf.

    It gives a prediction in L steps and no probabilities. `losses.Tournament` makes it a filter
    tree; `losses.Searn` and `losses.PredictedLabels` train it too. `classifiers` is one of

    - "node": a linear classifier for each of the 2^L - 1 prefixes, up to 12 labels;
    - "level": one for each label, linear in the features and the earlier labels;
    - "shared": one network of `hidden` units for all nodes, whose level picks the output unit;
    - "auto": "node" up to 6 labels, and "level" beyond.

    >>> GreedyChain(in_features=5, num_labels=3)(torch.randn(2, 5))
    NodePolicy(rows=2, labels=3)
    """

    order: Tensor | None

    def __init__(
        self,
        in_features: int,
        num_labels: int,
        classifiers: str = "auto",
        order: Sequence[int] | Tensor | None = None,
        hidden: int = 32,
    ) -> None:
        super().__init__()
        check_count("A greedy chain's number of labels", num_labels, most=MAX_LABELS)
        check_count("hidden", hidden, most=2**16)
        if classifiers not in _CLASSIFIERS:
            raise unknown("classifiers", classifiers, _CLASSIFIERS)
        if classifiers == "auto":
            classifiers = "node" if num_labels <= _FEW_LABELS else "level"
        if classifiers == "node" and num_labels > EXACT_LABELS:
            raise InputError(
                f"A classifier for each node takes at most {EXACT_LABELS} labels, not "
                f"{num_labels}. Set model.classifiers=level."
            )
        self.classifiers = classifiers
        self.separable = self.full_batch = classifiers != "shared"
        self.register_buffer("order", as_order(order, num_labels))
        widths = {"node": 2**num_labels - 1, "level": num_labels, "shared": hidden}
        self.linear = Linear(in_features, widths[classifiers])
        if classifiers == "level":
            self.label_weights = nn.Parameter(torch.zeros(num_labels, num_labels))
        if classifiers == "shared":
            self.label_inputs = nn.Parameter(torch.randn(num_labels, hidden) * 0.3)
            self.output = Linear(hidden, num_labels)

    def initialise(self, y: Tensor) -> None:
        prior = prior_logits(y if self.order is None else y[:, self.order])
        if self.classifiers == "node":
            prior = prior.repeat_interleave(2 ** torch.arange(len(prior), device=y.device))
        (self.output if self.classifiers == "shared" else self.linear).make_constant(prior)

    def forward(self, x: Features) -> Policy:
        scores = self.linear(x)
        if self.classifiers == "node":
            return NodePolicy(scores, self.order)
        if self.classifiers == "level":
            return LevelPolicy(Tree.of(widened(scores), self.label_weights, None), self.order)
        bias = widened(self.output.bias)
        layer = HiddenLayer(scores, self.label_inputs, self.output.weight)
        no_links = bias.new_zeros(len(bias), len(bias))
        return LevelPolicy(Tree.of(bias.expand(len(scores), -1), no_links, layer), self.order)
