"""Branch and bound for the likeliest label sets of a chain.

A node is a label set up to its last positive label, and its children choose the next positive.
One cumulative sum scores all of them and the node's own completion by zeros, and the tree is only
as deep as a label set is large. A prefix is at least as likely as anything below it, so a child
that does not beat the best complete set is dropped. All rows share one flat frontier.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from mlchain.distributions.base import chunk_size
from mlchain.distributions.outcomes import TopSets
from mlchain.distributions.tree import Tree
from mlchain.distributions.walk import beam

# A positive label takes this from its own logit and all earlier ones. That rules them out of the
# node's choices, and the multiples left behind spell the node's labels.
_PASSED = 2.0**80
_LARGEST_LOGIT = 2.0**40
_WORK_PER_ROW = 2**20
_LEVELS_PER_BUDGET = 8


def default_budget(num_labels: int) -> int:
    """Nodes a row: all there are up to 16 labels, and then the same work for any number."""
    return max(256, _WORK_PER_ROW // num_labels)


class _Children(NamedTuple):
    """Nodes whose state is yet to be computed, sorted by row."""

    row: Tensor
    log_prob: Tensor
    parent: Tensor
    label: Tensor

    def take(self, positions: Tensor | slice) -> "_Children":
        return _Children(*(field[positions] for field in self))


class _Search:
    def __init__(self, tree: Tree, k: int, budget: int, epsilon: float) -> None:
        self.tree, self.k, self.epsilon = tree, k, epsilon
        count = tree.num_labels
        self.steps = tree.steps.clone()
        self.steps[:, :count] -= _PASSED * torch.ones_like(self.steps[:, :count]).tril()
        labels, self.log_prob = beam(tree, k)
        self.labels = labels.contiguous()
        self.threshold = self.log_prob.amin(1)
        self.best_dropped = torch.full_like(self.threshold, -torch.inf)
        self.limited = budget < 2**count
        self.remaining = torch.full_like(self.threshold, budget - 1, dtype=torch.long)

    def run(self) -> TopSets:
        state = self.tree.start.clamp(-_LARGEST_LOGIT, _LARGEST_LOGIT)
        rows = torch.arange(len(state), device=state.device)
        pending = self._expand(state, rows, torch.zeros_like(self.threshold))
        while pending:
            parents, nodes = pending.pop()
            state = parents.index_select(0, nodes.parent)
            state += self.steps.index_select(0, nodes.label)
            pending += self._expand(state, nodes.row, nodes.log_prob)
        gap = (self.best_dropped - self.threshold).where(self.best_dropped > self.threshold, 0)
        if self.k == 1:
            return TopSets(self.labels, self.log_prob, gap)
        log_prob, order = self.log_prob.sort(descending=True, stable=True)
        return TopSets(self.labels.take_along_dim(order[..., None], 1), log_prob, gap)

    def _expand(self, state: Tensor, row: Tensor, prefix: Tensor) -> list[tuple[Tensor, _Children]]:
        """Record the nodes' completions, and return their promising children in pieces."""
        logits = self.tree.logits_at(state)
        zero_cost = functional.softplus(logits)
        scores = logits - zero_cost
        zero_cost = zero_cost.cumsum_(1)
        complete = prefix - zero_cost[:, -1]
        if self.epsilon:
            self._cut_unlikely(logits, prefix, zero_cost, scores, complete)
        # Each child pays for the zeros before it: a shift by one, done on the flat memory.
        zero_cost[:, -1] = 0
        scores.view(-1)[1:] -= zero_cost.view(-1)[:-1]
        self._record(state, row, complete)

        needed = (self.threshold.index_select(0, row) - prefix).clamp_(min=-_PASSED / 2)
        parent, label = (scores > needed[:, None]).nonzero().unbind(1)
        log_prob = scores.view(-1).index_select(0, label.add(parent, alpha=scores.shape[1]))
        log_prob += prefix.index_select(0, parent)
        children = _Children(row.index_select(0, parent), log_prob, parent, label)
        if self.limited:
            children = self._affordable(children)
        return [(state, piece) for piece in _pieces(children, state.shape[1])]

    def _cut_unlikely(
        self, logits: Tensor, prefix: Tensor, zero_cost: Tensor, scores: Tensor, complete: Tensor
    ) -> None:
        """Rule out every turn against the likelier label that leaves a prefix at most epsilon."""
        limit = (prefix - math.log(self.epsilon))[:, None]
        blocked = ((logits > 0) & (zero_cost >= limit)).cummax(1).values
        complete.masked_fill_(blocked[:, -1], -torch.inf)
        scores.masked_fill_((logits <= 0) & (zero_cost - logits >= limit), -torch.inf)
        scores[:, 1:].masked_fill_(blocked[:, :-1], -torch.inf)

    def _record(self, state: Tensor, row: Tensor, complete: Tensor) -> None:
        """Let each row's best new sets replace its worst kept ones, one a round."""
        while len(better := (complete > self.threshold.index_select(0, row)).nonzero()[:, 0]):
            nodes = better[_first_maxima(row[better], complete[better], len(self.threshold))]
            passed = (state.index_select(0, nodes)[:, : self.tree.num_labels] / _PASSED).round_()
            labels = functional.pad(passed[:, 1:], (0, 1)) - passed + 0.0
            rows, log_prob = row[nodes], complete[nodes]
            if self.k == 1:
                self.labels[:, 0].index_copy_(0, rows, labels)
                self.log_prob[rows, 0] = self.threshold[rows] = log_prob
                return
            new = (self.labels[rows] != labels[:, None]).any(-1).all(-1)
            rows, slots = rows[new], self.log_prob[rows[new]].argmin(1)
            self.labels[rows, slots], self.log_prob[rows, slots] = labels[new], log_prob[new]
            self.threshold[rows] = self.log_prob[rows].amin(1)
            complete[nodes] = -torch.inf
            state, row, complete = state[better], row[better], complete[better]

    def _affordable(self, children: _Children) -> _Children:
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


def _first_maxima(row: Tensor, values: Tensor, num_rows: int) -> Tensor:
    """For each row that occurs, the first position of its largest value."""
    largest = values.new_full((num_rows,), -torch.inf).scatter_reduce_(0, row, values, "amax")
    positions = (values == largest[row]).nonzero()[:, 0]
    rows = row[positions]
    return positions[rows.diff(prepend=rows[:1] - 1) != 0]


def _pieces(children: _Children, width: int) -> list[_Children]:
    """Split between rows, so that memory is bounded and a row's search ignores its batch."""
    step = max(1, chunk_size(children.row.device) // width)
    if len(children.row) <= step:
        return [children] if len(children.row) else []
    starts = torch.searchsorted(children.row, children.row[::step].unique()).tolist()
    ends = [*starts[1:], len(children.row)]
    return [children.take(slice(*span)) for span in zip(starts, ends, strict=True)]


@torch.no_grad()
def search(tree: Tree, k: int, budget: int | None, epsilon: float = 0.0) -> TopSets:
    """The `k` likeliest sets, never worse than a beam of width `k`, in `budget` nodes a row."""
    return _Search(tree, k, budget or k * default_budget(tree.num_labels), epsilon).run()
