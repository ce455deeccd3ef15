"""Trees of linear classifiers, for very many labels or classes."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from mlchain.distributions.label_tree import TreeClasses, TreeLabels
from mlchain.errors import InputError
from mlchain.heads.base import Head
from mlchain.label_tree.fitting import Examples, Settings, fit_tree
from mlchain.label_tree.hierarchy import Hierarchy, as_parents
from mlchain.label_tree.shape import lineage
from mlchain.label_tree.sparse import as_sparse, take
from mlchain.label_tree.tree import Tree
from mlchain.linear import Features, SparseRows
from mlchain.registry import construct


class LabelTree(Head):
    """A probabilistic label tree (Jasinska et al., ICML 2016).

    P(label) is the product, along its path, of P(some label below a node | some below its parent).
    `prepare` takes `x [N, D]` and `y [N, L]`, each dense or sparse, and fits the whole tree; the
    other arguments are what it returns. `counts [L]` of the `rows` had each label, and a label in
    `implied` is on whenever one below it in the hierarchy is.

    >>> x, y = torch.eye(6).repeat(3, 1), torch.eye(6).repeat(3, 1).to_sparse()
    >>> head = LabelTree(6, **LabelTree.prepare(x, y, arity=2))
    >>> head(x[:3]).top_labels(1).indices.tolist()
    [[0], [1], [2]]
    """

    fitted_by_prepare = True
    pairs: Tensor

    def __init__(
        self, in_features: int, counts: Tensor, rows: float, implied: Tensor, **tree: Any
    ) -> None:
        super().__init__()
        self.tree = Tree(in_features, exclusive=False, **tree)
        self.counts, self.rows, self.implied = counts, rows, implied
        self.register_buffer("pairs", lineage(self.tree.parents(), implied), persistent=False)
        self.width = min(len(counts), 512)  # a search makes no number for most labels

    @classmethod
    def prepare(  # type: ignore[override]
        cls,
        x: Features,
        y: Features,
        weight: Tensor | None = None,
        held_out: Tensor | None = None,
        hierarchy: Hierarchy | None = None,
        names: Sequence[str] | None = None,
        **options: Any,
    ) -> dict[str, Any]:
        """`hierarchy` speaks of the labels by their `names`, or else by column."""
        settings = construct(Settings, options, "model.")
        parents, implied = as_parents(hierarchy, names or list(map(str, range(y.shape[1]))))
        examples = Examples.of(x, y, weight, held_out)
        tree, counts = fit_tree(examples, parents, implied, False, settings)
        return tree | {"counts": counts, "rows": x.shape[0], "implied": implied}

    def forward(self, x: Features) -> TreeLabels:
        return TreeLabels(self.tree, self.tree.rows(x), self.pairs)


class ClassTree(Head):
    """A conditional probability tree for each multi-class target (Beygelzimer et al., UAI 2009).

    It is a `LabelTree` with a softmax at each node, so the classes' probabilities sum to 1.
    `y [N, L]` holds class numbers.

    >>> x, y = torch.eye(6).repeat(3, 1), torch.arange(6.0).repeat(3)[:, None]
    >>> ClassTree(6, **ClassTree.prepare(x, y, codes="binary", l2=0.01))(x[:3]).argmax().tolist()
    [[0.0], [1.0], [2.0]]
    """

    task = "classes"
    fitted_by_prepare = True

    def __init__(self, in_features: int, targets: int, **trees: Any) -> None:
        super().__init__()
        own: list[dict[str, Any]] = [{} for _ in range(targets)]
        for key, value in trees.items():
            target, name = key.split("/")
            own[int(target)][name] = value
        built = [Tree(in_features, exclusive=True, **tree) for tree in own]
        self.trees: Any = nn.ModuleList(built)
        self.width = targets * max(tree.num_labels for tree in built)

    @classmethod
    def prepare(  # type: ignore[override]
        cls,
        x: Features,
        y: Tensor,
        weight: Tensor | None = None,
        held_out: Tensor | None = None,
        hierarchy: Hierarchy | None = None,
        names: Sequence[Sequence[str]] | None = None,
        **options: Any,
    ) -> dict[str, Any]:
        """`hierarchy` speaks of one target's classes by their `names`, or else by number."""
        settings, x = construct(Settings, options, "model."), as_sparse(x)
        if hierarchy and y.shape[1] > 1:
            raise InputError(f"model.hierarchy is for one target, but there are {y.shape[1]}.")
        arguments: dict[str, Any] = {"targets": y.shape[1]}
        for target, codes in enumerate(y.T.cpu()):
            rows = (~codes.isnan()).nonzero()[:, 0]
            own = names[target] if names else list(map(str, range(int(codes[rows].max()) + 1)))
            ones = torch.ones(len(rows))
            hot = SparseRows(
                torch.arange(len(rows) + 1), codes[rows].long(), ones, (len(rows), len(own))
            )
            aligned = (None if part is None else part[rows] for part in (weight, held_out))
            examples = Examples.of(take(x, rows), hot, *aligned)
            tree, _ = fit_tree(examples, as_parents(hierarchy, own)[0], rows[:0], True, settings)
            arguments |= {f"{target}/{name}": value for name, value in tree.items()}
        return arguments

    def forward(self, x: Features) -> TreeClasses:
        x = as_sparse(x)
        return TreeClasses(list(self.trees), [tree.rows(x) for tree in self.trees])
