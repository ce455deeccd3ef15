"""A fitted tree: every label's probability, or the likeliest few by a beam search."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from mlchain.distributions.base import chunk_size
from mlchain.errors import InputError, check_count
from mlchain.label_tree.lookup import Lookup
from mlchain.label_tree.sparse import as_sparse, owners, runs, take, unit_rows
from mlchain.linear import Features, SparseRows


class Tree(nn.Module):
    """P(label) is the product of P(child | parent, x) along the path from the root.

    Inner node n has the `children[n]`: a label, the inner node numbered that less L, or -1.
    `levels` counts the inner nodes at each depth. The children's logits are `bias[n]` plus the
    rows of `weights` whose `keys` are n * in_features + feature, each times that feature.
    With a `scale` for each feature, rows first go through `unit_rows` with it and `padding`.
    """

    children_of: Tensor
    weights: Tensor
    bias: Tensor
    scale: Tensor | None

    def __init__(
        self,
        in_features: int,
        exclusive: bool,
        children: Tensor,
        levels: Sequence[int],
        keys: Tensor,
        weights: Tensor,
        bias: Tensor,
        scale: Tensor | None,
        beam_width: int,
        penalties: Sequence[float],
        padding: float = 0,  # some saved trees have none
    ) -> None:
        super().__init__()
        self.in_features, self.exclusive, self.padding = in_features, exclusive, padding
        self.levels, self.beam_width, self.penalties = list(levels), beam_width, list(penalties)
        self.num_labels = int((children >= 0).sum()) - len(children) + 1
        is_label = (children >= 0) & (children < self.num_labels)
        self.leaves = [int(level.sum()) for level in is_label.split(self.levels)]
        self.lookup = Lookup(keys, len(children) * in_features)
        self.register_buffer("children_of", children.long(), persistent=False)
        self.register_buffer("weights", weights, persistent=False)
        self.register_buffer("scale", scale, persistent=False)
        self.register_buffer("bias", bias, persistent=False)

    def parents(self) -> Tensor:
        """Each label's and inner node's parent, as in `shape`."""
        node, slot = (self.children_of >= 0).nonzero().unbind(1)
        parents = node.new_full((len(node) + 1,), -1)
        return parents.index_put_((self.children_of[node, slot],), node + self.num_labels)

    def rows(self, x: Features) -> SparseRows:
        """Features in the form that the queries take."""
        if len(x.shape) != 2 or x.shape[1] != self.in_features:
            raise InputError(
                f"Expected features of shape [rows, {self.in_features}], not {list(x.shape)}."
            )
        x = as_sparse(x)
        return x if self.scale is None else unit_rows(x, self.scale, self.padding)

    def log_marginals(self, x: SparseRows) -> Tensor:
        """log P(label) for every label, `[B, L]`."""
        result = self.bias.new_empty(x.shape[0], self.num_labels)
        every = torch.arange(len(self.bias), device=result.device)
        for rows, part in self._parts(x, len(every)):
            steps = self._log_steps(part, every.expand(part.shape[0], -1))
            reached = steps.new_zeros(len(steps), self.num_labels + len(every) + 1)
            for level in every.split(self.levels):
                paths = steps[:, level] + reached[:, level + self.num_labels, None]
                reached[:, self.children_of[level].flatten()] = paths.flatten(1)
            result[rows] = reached[:, : self.num_labels]
        return result

    def top_labels(
        self, x: SparseRows, k: int, width: int | None = None
    ) -> torch.return_types.topk:
        """The `k` likeliest labels that a beam of `width` nodes a level finds, likeliest first."""
        check_count("k", k)
        check_count("width", width, optional=True)
        k = min(k, self.num_labels)
        width = min(max(k, width or self.beam_width), max(self.levels))
        values = self.bias.new_empty(x.shape[0], k)
        labels = self.children_of.new_empty(x.shape[0], k)
        for rows, part in self._parts(x, width):
            values[rows], labels[rows] = self._search(part, k, width)
        return torch.return_types.topk((values.exp_(), labels))

    def _parts(self, x: SparseRows, nodes: int) -> list[tuple[slice, SparseRows]]:
        costs = (x.offsets.diff().long() + self.bias.shape[1]) * nodes
        budget = chunk_size(self.bias.device) // 4
        return [(rows, take(x, rows)) for rows in runs(costs, budget)]

    def _search(self, x: SparseRows, k: int, width: int) -> tuple[Tensor, Tensor]:
        nodes = self.children_of.new_zeros(x.shape[0], 1)
        reached, scores, labels = self.bias.new_zeros(nodes.shape), [], []
        for leaves, inner in zip(self.leaves, [*self.levels[1:], 0], strict=True):
            paths = self._log_steps(x, nodes).add_(reached[..., None]).flatten(1)
            ends = paths
            if leaves and inner:
                is_label = self.children_of[nodes].flatten(1) < self.num_labels
                ends, paths = paths.where(is_label, -torch.inf), paths.where(~is_label, -torch.inf)
            if leaves:
                best, found = self._best(ends, nodes, min(k, leaves))
                scores.append(best)
                labels.append(found)
            if inner:
                reached, nodes = self._best(paths, nodes, min(width, inner))
                nodes = (nodes - self.num_labels).clamp_(min=0)
        best, places = torch.cat(scores, 1).topk(k)
        return best, torch.cat(labels, 1).gather(1, places)

    def _best(self, paths: Tensor, nodes: Tensor, count: int) -> tuple[Tensor, Tensor]:
        best, places = paths.topk(min(count, paths.shape[1]), sorted=False)
        arity = self.bias.shape[1]
        return best, self.children_of[nodes.gather(1, places // arity), places % arity]

    def _log_steps(self, x: SparseRows, nodes: Tensor) -> Tensor:
        """log P(child | node, x), `[B, W, arity]`, for each row's own `nodes [B, W]`."""
        rows, width = nodes.shape
        keys = (nodes.T * self.in_features).index_select(1, owners(x)).add_(x.columns)
        starts = x.offsets[:-1] + len(x.values) * torch.arange(width, device=keys.device)[:, None]
        logits = functional.embedding_bag(
            self.lookup(keys.flatten()),
            self.weights,
            starts.flatten().int(),
            mode="sum",
            per_sample_weights=x.values.to(self.weights.dtype).repeat(width),
        )
        logits = functional.embedding(nodes, self.bias).add_(
            logits.view(width, rows, -1).transpose(0, 1)
        )
        return logits.log_softmax(2) if self.exclusive else functional.logsigmoid(logits)
