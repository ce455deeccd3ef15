"""From rows to the leaves of many decision trees at once."""

import torch
from torch import Tensor, nn

from mlchain.blocks import dense_blocks
from mlchain.errors import InputError
from mlchain.linear import Features

_STEPS_BETWEEN_SWEEPS = 4


class Leaves(nn.Module):
    """Maps features `[B, D]`, dense or sparse, to each tree's leaf: node numbers `[B, T]`.

    All trees share one numbering, in which children come after their parent. A row starts at
    `roots [T]` and goes from node n to `branches[n, 0]` if `x[features[n]] <= thresholds[n]`, else
    to `branches[n, 1]`. A leaf has itself as both. `adapters.forests.grow` gives these tensors.

    >>> branches = torch.tensor([[1, 2], [1, 1], [2, 2]])
    >>> stump = Leaves(1, torch.tensor([0]), torch.tensor([0, 0, 0]), torch.zeros(3), branches)
    >>> stump(torch.tensor([[-1.0], [1.0]])).tolist()
    [[1], [2]]
    """

    roots: Tensor
    features: Tensor
    thresholds: Tensor
    branches: Tensor
    splits: Tensor

    def __init__(
        self,
        in_features: int,
        roots: Tensor,
        features: Tensor,
        thresholds: Tensor,
        branches: Tensor,
    ) -> None:
        super().__init__()
        steps = branches - torch.arange(len(branches), device=branches.device)[:, None]
        if not ((steps > 0).all(1) | (steps == 0).all(1)).all():  # a cycle would never end
            raise InputError("A tree's children must come after their parent.")
        self.in_features = in_features
        self.register_buffer("roots", roots.long(), persistent=False)
        self.register_buffer("features", features.long(), persistent=False)
        self.register_buffer("thresholds", thresholds, persistent=False)
        self.register_buffer("branches", branches.long().flatten(), persistent=False)
        self.register_buffer("splits", steps[:, 0] > 0, persistent=False)

    def forward(self, x: Features) -> Tensor:
        blocks = dense_blocks(x, self.in_features, 8 * len(self.roots))
        return torch.cat([self._descend(block) for block in blocks])

    def _descend(self, block: Tensor) -> Tensor:
        rows, trees = len(block), len(self.roots)
        # Tree by tree, so that neighbouring walks read the same nodes.
        nodes = self.roots.repeat_interleave(rows)
        leaves, walks = torch.empty_like(nodes), torch.arange(len(nodes), device=block.device)
        starts = (walks[:rows] * self.in_features).repeat(trees)
        while len(walks):
            for _ in range(_STEPS_BETWEEN_SWEEPS):
                cells = self.features.index_select(0, nodes).add_(starts)
                right = block.view(-1).index_select(0, cells) > self.thresholds.index_select(
                    0, nodes
                )
                nodes = self.branches.index_select(0, right.add(nodes, alpha=2))
            leaves.index_copy_(0, walks, nodes)
            moving = self.splits.index_select(0, nodes).nonzero()[:, 0]
            walks, nodes, starts = (part.index_select(0, moving) for part in (walks, nodes, starts))
        return leaves.view(trees, rows).T
