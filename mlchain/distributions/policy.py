"""Binary decisions down the tree of label sets, with no claim about probabilities.

Everything but `argmax` and `to_columns` has its labels in chain order. Nodes are numbered level by
level from the root, and within a level by their prefix read as a binary number.
"""

import torch
from torch import Tensor

from mlchain.distributions.base import Distribution, as_rows
from mlchain.distributions.outcomes import all_label_sets
from mlchain.distributions.tree import Tree
from mlchain.distributions.walk import walk
from mlchain.errors import InputError


class Policy(Distribution):
    """Each node of the tree has a score, and sets the next label to 1 if that is positive."""

    order: Tensor | None
    cell_cost = 1
    """Numbers of memory for one label of one path."""

    def node_scores(self) -> Tensor:
        """The score of every node, `[B, 2^L - 1]`."""
        raise NotImplementedError

    def scores_along(self, paths: Tensor) -> Tensor:
        """The scores `[B, P, L]` of the nodes that `paths [B, P, L]` pass through."""
        raise NotImplementedError

    def roll_out(self, thresholds: Tensor) -> Tensor:
        """The paths `[B, P, L]` that take 1 where the score exceeds `thresholds [B or 1, P, L]`."""
        raise NotImplementedError

    def to_places(self, by_column: Tensor) -> Tensor:
        return by_column if self.order is None else by_column[..., self.order]

    def to_columns(self, by_place: Tensor) -> Tensor:
        return by_place if self.order is None else by_place[..., self.order.argsort()]

    def argmax(self) -> Tensor:
        """The leaf that the decisions lead to, `[B, L]`."""
        greedy = torch.zeros(1, 1, self.num_labels, device=self.device, dtype=self.dtype)
        with torch.autocast(self.device.type, enabled=False):
            return self.to_columns(self.roll_out(greedy)[:, 0]).contiguous()


class LevelPolicy(Policy):
    """The nodes' scores are the logits of a chain's `tree`."""

    per_row = ("start", "tree")

    def __init__(self, tree: Tree, order: Tensor | None = None) -> None:
        self.start, self.tree, self.order = tree.start, tree, order
        self.num_labels, self.cell_cost = tree.num_labels, 1 + tree.num_hidden

    def node_scores(self) -> Tensor:
        levels = (all_label_sets(level, self.start) for level in range(self.num_labels))
        return torch.cat([self.tree.logits_after(prefixes) for prefixes in levels], 1)

    def scores_along(self, paths: Tensor) -> Tensor:
        return self.tree.logits_along(paths.transpose(0, 1)).transpose(0, 1)

    def roll_out(self, thresholds: Tensor) -> Tensor:
        return walk(self.tree, thresholds)[0]


class NodePolicy(Policy):
    """Every node has a score of its own: `scores [B, 2^L - 1]`.

    >>> NodePolicy(torch.tensor([[1.0, 5.0, -2.0]])).argmax()
    tensor([[1., 0.]])
    """

    per_row = ("by_node",)  # not `scores`, which losses take to be one a label

    def __init__(self, scores: Tensor, order: Tensor | None = None) -> None:
        self.by_node, self.order = as_rows(scores, "scores"), order
        self.num_labels = scores.shape[1].bit_length()
        if scores.shape[1] != 2**self.num_labels - 1:
            raise InputError(f"A tree of L labels has 2^L - 1 nodes, not {scores.shape[1]}.")

    def node_scores(self) -> Tensor:
        return self.by_node

    def scores_along(self, paths: Tensor) -> Tensor:
        node, scores = torch.zeros_like(paths[..., 0], dtype=torch.long), []
        for bit in paths.long().unbind(-1):
            scores.append(self.by_node.gather(1, node))
            node = 2 * node + 1 + bit
        return torch.stack(scores, -1)

    def roll_out(self, thresholds: Tensor) -> Tensor:
        node = torch.zeros(len(self), thresholds.shape[1], device=self.device, dtype=torch.long)
        bits = []
        for threshold in thresholds.unbind(-1):
            bits.append(self.by_node.gather(1, node) > threshold)
            node = 2 * node + 1 + bits[-1]
        return torch.stack(bits, -1).to(self.dtype)
