"""Branch and bound for the likeliest label sets of a chain.

A node fixes the first labels and completes them greedily. Its children each turn against one of
those greedy choices, so every label set is one node, and every node offers a good answer. One
cumulative sum gives the probability of all the children's prefixes. Nothing below a prefix is
likelier than it, so a child that does not beat the best set so far is dropped.

All rows share one flat frontier. Tensors here are `[L, nodes]`, the layout that `walk` works in.
"""

import math
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from mlchain.distributions.base import put_rows
from mlchain.distributions.frontier import Children, pieces, row_maxima
from mlchain.distributions.next_positive import quick_mode
from mlchain.distributions.outcomes import TopSets
from mlchain.distributions.tree import Tree
from mlchain.distributions.walk import beam, walk
from mlchain.fast_ops import running_sum_

FIXED = 1e30  # a threshold that no finite logit crosses
_LEVELS_PER_BUDGET = 4
_KERNEL_MOVES = 2048
_QUICK_CELLS = 2**16
_FEW_LABELS = 24
_LAST_BEAM = 8


def default_budget(num_labels: int) -> int:
    """Nodes a row: all there are up to 17 labels, and then about the same work for any number."""
    return max(128, 2**26 // num_labels**2)


class Nodes(NamedTuple):
    """Completed nodes: labels, their signs, and the log-probabilities of sets and of children."""

    y: Tensor
    signs: Tensor
    log_prob: Tensor
    prefixes: Tensor
    scratch: Tensor


class Search:
    """One run over all rows. A subclass narrows it by overriding `complete`."""

    def __init__(self, tree: Tree, k: int, budget: int, epsilon: float = 0.0) -> None:
        self.tree, self.k = tree, k
        self.start = tree.start.T.contiguous()
        self.labels = self.start.new_zeros(tree.num_labels, len(tree) * k)
        self.log_prob = self.start.new_full((len(tree), k), -torch.inf)
        self.best_dropped = self.start.new_full((len(tree),), -torch.inf)
        self.floor = torch.full_like(
            self.best_dropped, math.log(epsilon) if epsilon else -FIXED / 2
        )
        self.limited = budget < 2**tree.num_labels
        self.remaining = torch.full_like(self.best_dropped, budget - 1, dtype=torch.long)

    @property
    def kth_best(self) -> Tensor:
        return self.log_prob[:, 0] if self.k == 1 else self.log_prob.amin(1)

    @cached_property
    def turns(self) -> Tensor:
        """Column j keeps the labels before j, turns label j, and leaves the rest free."""
        count = self.tree.num_labels
        return self.start.new_full((count, count), FIXED).triu_(1).fill_diagonal_(-FIXED)

    def run(self) -> TopSets:
        rows = torch.arange(len(self.tree), device=self.start.device)
        pending = self._expand(rows, self.start, self.start.new_zeros(self.tree.num_labels, 1))
        while pending:
            signs, nodes = pending.pop()
            thresholds = columns(signs, nodes.parent).mul_(columns(self.turns, nodes.label))
            pending += self._expand(nodes.row, columns(self.start, nodes.row), thresholds)
        gap = (self.best_dropped - self.kth_best).where(self.best_dropped > self.kth_best, 0)
        labels = self.labels.T.unflatten(0, self.log_prob.shape)
        if self.k == 1:
            return TopSets(labels, self.log_prob, gap)
        log_prob, order = self.log_prob.sort(descending=True, stable=True)
        return TopSets(labels.take_along_dim(order[..., None], 1), log_prob, gap)

    def complete(self, row: Tensor, start: Tensor, thresholds: Tensor) -> Nodes:
        found = walk(replace(self.tree, start=start.T), thresholds.T[:, None])
        y, logits = (part[:, 0].T for part in found)
        signs = torch.rsub(y, 1, alpha=2)
        against = logits.mul_(signs)  # the log-odds of turning each label
        cost = running_sum_(functional.softplus(against))
        prefixes = against.sub_(cost).addcmul_(thresholds, signs, value=-1)
        return Nodes(y, signs, -cost[-1], prefixes, cost)

    def keep_roots(self, row: Tensor, nodes: Nodes) -> None:
        self.labels[:, :: self.k], self.log_prob[:, 0] = nodes.y, nodes.log_prob

    def _expand(
        self, row: Tensor, start: Tensor, thresholds: Tensor
    ) -> list[tuple[Tensor, Children]]:
        """Complete and record some nodes, and return their promising children in pieces."""
        y, signs, log_prob, prefixes, scratch = nodes = self.complete(row, start, thresholds)
        if start is self.start:
            self.keep_roots(row, nodes)
        else:
            self.record(row, log_prob, y)
        needed = self.kth_best.maximum(self.floor).index_select(0, row)
        promising = torch.gt(prefixes, needed, out=scratch).bool()
        label, parent = promising.nonzero().unbind(1)
        children = Children(row.index_select(0, parent), prefixes[label, parent], parent, label)
        if self.limited:
            children = self._affordable(children)
        return [(signs, piece) for piece in pieces(children, len(start))]

    def record(self, row: Tensor, log_prob: Tensor, y: Tensor) -> None:
        """Let each row's best new sets replace its worst kept ones, one a round."""
        for _ in range(self.k):
            better = (log_prob > self.kth_best.index_select(0, row)).nonzero()[:, 0]
            if not len(better):
                return
            nodes, rows = row_maxima(better, row, log_prob, len(self.tree))
            slots = rows if self.k == 1 else rows * self.k + self.log_prob[rows].argmin(1)
            self.labels.scatter_(1, slots.expand(len(y), -1), columns(y, nodes))
            self.log_prob.view(-1).index_copy_(0, slots, log_prob.index_select(0, nodes))
            log_prob.index_fill_(0, nodes, -torch.inf)

    def _affordable(self, children: Children) -> Children:
        """The best children within each row's share of its budget; the rest bound the gap."""
        counts = torch.bincount(children.row, minlength=len(self.remaining))
        allowed = counts.minimum((self.remaining + _LEVELS_PER_BUDGET - 1) // _LEVELS_PER_BUDGET)
        self.remaining -= allowed
        if torch.equal(allowed, counts):
            return children
        order = children.log_prob.argsort(descending=True, stable=True)
        children = children.take(order[children.row[order].argsort(stable=True)])
        ends = (counts.cumsum(0) - counts + allowed)[children.row]
        kept = torch.arange(len(ends), device=ends.device) < ends
        dropped = children.log_prob.masked_fill(kept, -torch.inf)
        self.best_dropped.scatter_reduce_(0, children.row, dropped, "amax")
        return children.take(kept.nonzero()[:, 0])


def columns(matrix: Tensor, positions: Tensor) -> Tensor:
    return matrix.gather(1, positions.expand(len(matrix), -1))


@torch.no_grad()
def search(tree: Tree, k: int, budget: int | None, epsilon: float = 0.0) -> TopSets:
    """The `k` likeliest sets in `budget` nodes a row, turning only to prefixes above `epsilon`."""
    limit = budget or k * default_budget(tree.num_labels)
    few_labels = tree.start.is_cpu and tree.num_labels <= _FEW_LABELS  # a step a label is cheap
    if k > 1 or budget or epsilon or few_labels:
        plain = Search(tree, k, limit, epsilon)
        if k > 1:  # a beam shows cheaply how likely the k-th best set is at least
            plain.floor.clamp_(min=beam(tree, k)[1][:, -1] * 1.0001 - 0.0001)
        return plain.run()
    if tree.kernels:
        labels, log_prob, unfinished = tree.kernels.mode(tree.start, tree.steps, _KERNEL_MOVES)
    else:
        labels, log_prob, unfinished = quick_mode(tree, _QUICK_CELLS // tree.num_labels)
    found = TopSets(labels[:, None], log_prob[:, None], torch.zeros_like(log_prob))
    if len(rows := unfinished.nonzero()[:, 0]):
        put_rows(found, rows, _thorough_mode(tree[rows], limit))
    return found


def _thorough_mode(tree: Tree, budget: int) -> TopSets:
    """Where the budget runs out, a beam sometimes has the better set."""
    labels, log_prob, gap = found = Search(tree, 1, budget).run()
    if len(rows := (gap > 0).nonzero()[:, 0]):
        sets, scores = (part[:, :1] for part in beam(tree[rows], _LAST_BEAM))
        gain = (scores - log_prob[rows]).clamp(min=0)
        labels[rows] = sets.where(gain[..., None] > 0, labels[rows])
        log_prob[rows] += gain
        gap[rows] = (gap[rows] - gain[:, 0]).clamp(min=0)
    return found
