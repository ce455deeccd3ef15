"""Scores for labels and for pairs of labels, with no claim about probabilities."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from mlchain.distributions.base import Distribution, as_rows, as_tensor, put_rows
from mlchain.distributions.graph import Graph
from mlchain.distributions.links import Links
from mlchain.distributions.links_approximate import ApproximateLinks
from mlchain.distributions.links_forest import ForestLinks
from mlchain.distributions.links_halves import MAX_EXACT_LABELS, HalvedLinks
from mlchain.errors import InputError
from mlchain.precision import product

_FORCED_LABELS = 20


class BestSet(NamedTuple):
    """The best set found `[B, L]` and its score `[B]`. None scores more than `gap [B]` above."""

    labels: Tensor
    score: Tensor
    gap: Tensor


def _edges_of(matrix: Tensor, count: int) -> tuple[Graph, Tensor]:
    if matrix.shape != (count, count):
        raise InputError(f"`pairwise` must be [{count}, {count}], not {list(matrix.shape)}.")
    # A weight of 0 that is being learned still needs its gradient.
    learned = matrix.requires_grad and torch.is_grad_enabled()
    graph = Graph(count, None if learned else matrix.triu(1).nonzero())
    return graph, matrix[graph.edges[:, 0], graph.edges[:, 1]]


class PairwiseScores(Distribution):
    """score(y) = unary . y + sum over i < j of y_i * y_j * pairwise[i, j].

    Shapes: `unary [B, L]` and `pairwise [L, L]`; or, with a `graph`, one weight for each of its
    edges, `[E]`. `exact` says whether every answer is; docs/pairwise.md says when that holds.
    With `never_empty`, the best set is the best that holds a label.

    >>> PairwiseScores(torch.tensor([[1.0, -1.0]]), torch.tensor([[0.0, 2], [0, 0]])).argmax()
    tensor([[1., 1.]])
    """

    per_row = ("unary",)
    never_empty = False

    def __init__(self, unary: Tensor, pairwise: Tensor, graph: Graph | None = None) -> None:
        unary, pairwise = as_rows(unary, "unary"), as_tensor(pairwise, "pairwise")
        self.num_labels = count = unary.shape[1]
        if graph is None:
            graph, pairwise = _edges_of(pairwise, count)
        elif (graph.num_labels, pairwise.shape) != (count, graph.edges.shape[:1]):
            raise InputError(
                f"This graph needs `unary` [rows, {graph.num_labels}] and `pairwise` "
                f"[{len(graph.edges)}], not {list(unary.shape)} and {list(pairwise.shape)}."
            )
        cyclic = HalvedLinks if count <= MAX_EXACT_LABELS else ApproximateLinks
        self.links: Links = (ForestLinks if graph.levels else cyclic)(graph, pairwise.to(unary))
        self.unary = unary
        if torch.compiler.is_compiling() or not unary.detach().sum().isfinite():
            self.unary = unary.where(~unary.isinf(), unary.sign() * self.links.certain())

    def is_defined(self) -> bool:
        return super().is_defined() and bool(self.links.weights.detach().sum().isfinite())

    @property
    def exact(self) -> bool:
        return self.links.exact or self.links.attractive  # type: ignore[attr-defined]

    @property
    def caveat(self) -> str:
        """What a training run should say about this model, if anything."""
        if self.exact:
            return ""
        return (
            f"Inference is approximate: {self.num_labels} labels on a graph with cycles, where "
            f"exact inference stops at {MAX_EXACT_LABELS}. model.graph=tree is exact."
        )

    def score(self, y: Tensor) -> Tensor:
        """The scores `[..., B]` of the label sets `y [..., B, L]`."""
        return (self.unary * y).sum(-1) + self.links.score(y)

    def score_table(self, sets: Tensor) -> Tensor:
        """Every row's scores `[B, S]` for the same label sets `[S, L]`."""
        return product(self.unary, sets.T) + self.links.score(sets)

    def flip_gains(self, y: Tensor) -> Tensor:
        """What flipping each label of `y [B, L]` adds to its score, `[B, L]`."""
        return (1 - 2 * y) * (self.unary + self.links.pull(y))

    def condition(self, y: Tensor) -> "PairwiseScores":
        """The same model with the labels of `y [B, L]` that are not NaN held fixed."""
        y = self.as_targets(y)
        fixed = self[:]
        fixed.unary = self.unary.where(y.isnan(), (2 * y - 1) * self.links.certain())
        return fixed

    @torch.no_grad()
    def search(self) -> BestSet:
        def best(part: PairwiseScores) -> BestSet:
            labels, gap = part.links.best(part.unary, 1)
            return BestSet(labels[:, 0], part.score(labels[:, 0]), gap)

        found = self.by_rows(best, self.links.cost())
        if self.never_empty:
            allowed = (self.unary > -self.links.certain()).any(1)  # unless all are given as 0
            rows = (allowed & ~found.labels.any(1)).nonzero()[:, 0]
            cost = self.links.cost() * _FORCED_LABELS
            filled = self[rows].by_rows(PairwiseScores._best_with_a_label, cost, found.gap[rows])
            put_rows(found, rows, filled)
        return found

    def _best_with_a_label(self, ceiling: Tensor) -> BestSet:
        """Holds each of the highest-scored labels on in turn. No set scores above `ceiling`."""
        linked = len(self.links.weights) > 0
        tries = min(self.num_labels, _FORCED_LABELS) if linked else 1
        forced = functional.one_hot(self.unary.topk(tries).indices.T, self.num_labels).bool()
        labels, gaps = self.links.best(
            self.unary.where(~forced, self.links.certain()).flatten(0, 1), 1
        )
        labels = labels.view(forced.shape)
        scores = self.score(labels)
        if tries == self.num_labels or not linked:
            ceiling = (scores + gaps.view_as(scores)).amax(0)
        score, best = scores.max(0)
        labels = labels.take_along_dim(best[None, :, None], 0)[0]
        return BestSet(labels, score, (ceiling - score).relu())

    def argmax(self) -> Tensor:
        return self.search().labels
