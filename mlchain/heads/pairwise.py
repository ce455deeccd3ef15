"""Linear scores for labels, and one weight for each linked pair of labels."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from mlchain.distributions import Graph, Pairwise, PairwiseScores
from mlchain.distributions.graph import chow_liu_edges
from mlchain.distributions.links_halves import MAX_EXACT_LABELS
from mlchain.errors import InputError
from mlchain.heads.base import Head, prior_logits
from mlchain.heads.binary_relevance import no_row_is_empty
from mlchain.linear import Features, Linear
from mlchain.registry import unknown

GraphOption = str | Sequence[Sequence[int]] | Tensor
_ATTRACTION_START = 0.1  # a square's gradient is 0 at 0
_COMMON_SETS = 256


def as_graph(graph: GraphOption, num_labels: int) -> Graph:
    if not isinstance(graph, str):
        return Graph(num_labels, graph)
    if graph == "tree":
        raise InputError(
            "graph=tree is learned from labels. Pass the tree's edges, or "
            "`graph=distributions.graph.chow_liu_edges(y)`."
        )
    named = {"full": None, "sequence": [(i - 1, i) for i in range(1, num_labels)], "none": []}
    if graph not in named:
        raise unknown("graph", graph, [*named, "tree"])
    return Graph(num_labels, named[graph])


class _PairwiseHead(Head):
    def __init__(self, in_features: int, num_labels: int, graph: GraphOption = "full") -> None:
        super().__init__()
        self.graph = as_graph(graph, num_labels)
        self.linear = Linear(in_features, num_labels)
        edges = len(self.graph.edges)
        self.label_weights = nn.Parameter(torch.zeros(edges)) if edges else None
        self.separable = not edges

    @classmethod
    def prepare(cls, x: Features, y: Tensor, **options: Any) -> dict[str, Any]:
        if isinstance(graph := options.get("graph"), str) and graph == "tree":
            options["graph"] = chow_liu_edges(y)
        return super().prepare(x, y, **options)

    def initialise(self, y: Tensor) -> None:
        self.linear.make_constant(prior_logits(y))

    def _pair_weights(self) -> Tensor:
        return self.linear.bias.new_zeros(0) if self.label_weights is None else self.label_weights


class PairwiseCRF(_PairwiseHead):
    """P(y | x) in proportion to exp(sum of y_i (w_i . x + b_i) + sum over edges of y_i y_j v_ij).

    `graph` is "full", "sequence", "none" or pairs of label columns. Training also takes "tree",
    for the Chow-Liu tree of its labels. Where the likelihood is out of reach, `common_sets [K, L]`
    help to stand in for it; `prepare` takes the commonest training label sets.

    >>> PairwiseCRF(in_features=5, num_labels=3, graph=[(0, 2)])(torch.randn(2, 5))
    Pairwise(rows=2, labels=3)
    """

    common_sets: Tensor | None

    def __init__(
        self,
        in_features: int,
        num_labels: int,
        graph: GraphOption = "full",
        common_sets: Tensor | None = None,
    ) -> None:
        super().__init__(in_features, num_labels, graph)
        self.register_buffer("common_sets", common_sets, persistent=False)

    @classmethod
    def prepare(cls, x: Features, y: Tensor, **options: Any) -> dict[str, Any]:
        options = super().prepare(x, y, **options)
        cyclic = as_graph(options.get("graph", "full"), y.shape[1]).levels is None
        complete = y[~y.isnan().any(1)]
        if cyclic and y.shape[1] > MAX_EXACT_LABELS and len(complete):
            sets, counts = complete.bool().unique(dim=0, return_counts=True)
            options["common_sets"] = sets[(-counts).argsort(stable=True)[:_COMMON_SETS]]
        return options

    def forward(self, x: Features) -> Pairwise:
        dist = Pairwise(self.linear(x), self._pair_weights(), self.graph)
        dist.common_sets = self.common_sets
        return dist


class PairwiseScorer(_PairwiseHead):
    """The scores of `PairwiseCRF`, for a margin loss: a structured SVM.

    With `attractive`, no pair weight is negative, and a graph cut finds the best set exactly for
    any number of labels (Petterson and Caetano, NIPS 2011). With `never_empty`, the best set holds
    a label; `prepare` reads None as "if every training row has one".

    >>> PairwiseScorer(in_features=5, num_labels=3)(torch.randn(2, 5))
    PairwiseScores(rows=2, labels=3)
    """

    def __init__(
        self,
        in_features: int,
        num_labels: int,
        graph: GraphOption = "full",
        attractive: bool = False,
        never_empty: bool = False,
    ) -> None:
        super().__init__(in_features, num_labels, graph)
        self.attractive, self.never_empty = attractive, never_empty
        if attractive and self.label_weights is not None:
            nn.init.constant_(self.label_weights, _ATTRACTION_START / num_labels**0.5)

    @classmethod
    def prepare(cls, x: Features, y: Tensor, **options: Any) -> dict[str, Any]:
        if options.get("never_empty", False) is None:
            options["never_empty"] = no_row_is_empty(y)
        return super().prepare(x, y, **options)

    def initialise(self, y: Tensor) -> None:
        self.linear.make_constant(prior_logits(y).tanh() / 2)  # margins are about 1, not log-odds

    def forward(self, x: Features) -> PairwiseScores:
        weights = self._pair_weights()
        scores = PairwiseScores(
            self.linear(x), weights.square() if self.attractive else weights, self.graph
        )
        scores.never_empty = self.never_empty
        return scores
