"""A label tree's answers for one batch. Nothing is scored until a query asks for it."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from mlchain.distributions.categorical import EXACT_OUTCOMES, Categorical
from mlchain.distributions.nested import Nested
from mlchain.distributions.outcomes import DEFAULT_SAMPLING, Sampling
from mlchain.label_tree.sparse import take
from mlchain.linear import SparseRows

if TYPE_CHECKING:
    from mlchain.label_tree.tree import Tree


class TreeLabels(Nested):
    """`top_labels` is a beam search that scores a few nodes a row.

    Every other query scores all nodes, and takes the labels as independent with the tree's exact
    marginals.
    """

    per_row = ("_rows",)

    def __init__(self, tree: "Tree", x: SparseRows, pairs: Tensor) -> None:
        self.tree, self.x, self.pairs, self.num_labels = tree, x, pairs, tree.num_labels
        self._rows = tree.bias.new_empty(x.shape[0], 0)

    @cached_property
    def logits(self) -> Tensor:  # type: ignore[override]
        log_p = self.tree.log_marginals(self.x).clamp_(max=-1e-30)
        return log_p - log_p.expm1().neg_().log_()

    def __getitem__(self, rows: slice | Tensor) -> "TreeLabels":
        part = TreeLabels(self.tree, take(self.x, rows), self.pairs)
        if "logits" in vars(self):
            part.logits = self.logits[rows]
        return part

    def top_labels(
        self, k: int, sampling: Sampling = DEFAULT_SAMPLING, width: int | None = None
    ) -> torch.return_types.topk:
        return self.tree.top_labels(self.x, k, width)


class TreeClasses(Categorical):
    """Independent multi-class targets with a tree each.

    `top_classes` is a beam search, as is `argmax` past 4,096 classes. Other queries are exact.
    """

    per_row = ("known", "logits")

    def __init__(self, trees: Sequence["Tree"], xs: Sequence[SparseRows]) -> None:
        self.trees, self.xs = trees, xs
        super().__init__(trees[0].bias.new_empty(0, *self._shape()), [t.num_labels for t in trees])
        self.known = self.known.new_full((xs[0].shape[0], len(trees)), torch.nan)
        del self.logits

    def _shape(self) -> tuple[int, int]:
        return max(tree.num_labels for tree in self.trees), len(self.trees)

    @cached_property
    def logits(self) -> Tensor:  # type: ignore[override]
        logits = self.known.new_full((len(self), *self._shape()), -torch.inf)
        for target, (tree, x) in enumerate(zip(self.trees, self.xs, strict=True)):
            logits[:, : tree.num_labels, target] = tree.log_marginals(x)
        return logits

    def __getitem__(self, rows: slice | Tensor) -> "TreeClasses":
        part = TreeClasses(self.trees, [take(x, rows) for x in self.xs])
        part.known, part.conditioned = self.known[rows], self.conditioned
        if "logits" in vars(self):
            part.logits = self.logits[rows]
        return part

    def top_classes(
        self, k: int, target: int = 0, width: int | None = None
    ) -> torch.return_types.topk:
        """One target's `k` likeliest classes: their probabilities `values` and `indices`."""
        return self.trees[target].top_labels(self.xs[target], k, width)

    def argmax(self) -> Tensor:
        if max(self.sizes) <= EXACT_OUTCOMES:
            best = self.logits.argmax(1)
        else:
            best = torch.cat([self.top_classes(1, t).indices for t in range(self.num_labels)], 1)
        return self.known.where(~self.known.isnan(), best.to(self.dtype))
