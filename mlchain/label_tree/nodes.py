"""Fitting a tree's inner nodes. Each learns only from the rows that have a label below it."""

import torch
from torch import Tensor
from torch.nn import functional

from mlchain.label_tree.regressions import Regressions
from mlchain.label_tree.sparse import Block, offsets_of, owners, take
from mlchain.linear import SparseRows

L2_RANGE, L2_FACTOR = (1e-3, 1e5), 2
MIN_VALIDATION_ROWS, SELECTION_ENTRIES = 4, 2**21


class Nodes:
    """`under` is from `shape.rows_under`. `costs` is about the work that each node takes."""

    def __init__(
        self, x: SparseRows, under: SparseRows, children: Tensor, exclusive: bool, relevance: float
    ) -> None:
        self.x, self.under, self.children, self.exclusive = x, under, children, exclusive
        self.root, self.relevance = under.shape[0] - len(children), relevance
        entries = offsets_of(x.offsets.diff()[under.columns] + children.shape[1] // 4 + 1)
        self.costs = entries[under.offsets[self.root :]].diff()

    def _problem(self, nodes: Tensor, weight: Tensor) -> tuple[Regressions, Tensor]:
        """The nodes' regressions, and the row behind each of their examples."""
        visits, children = take(self.under, nodes + self.root), self.children[nodes]
        block, rows = Block(take(self.x, visits.columns), visits.offsets.diff()), self.x.shape[0]
        node, slot = (children >= 0).nonzero().unbind(1)
        on = take(self.under, children[node, slot])
        child = owners(on)
        places = torch.searchsorted(
            block.node * rows + visits.columns, node[child] * rows + on.columns
        )
        targets = torch.zeros(len(block.node), int(slot.max()) + 1)  # a root often has few children
        targets[places, slot[child]] = 1
        weight = weight[visits.columns]
        return Regressions(block, targets, weight, self.exclusive, self.relevance), visits.columns

    def choose_penalty(self, level: Tensor, weight: Tensor, held_out: Tensor) -> float:
        """Halve or double the penalty while that helps the held-out rows of some of the nodes."""
        level = level[torch.randperm(len(level))]
        sample = level[self.costs[level].cumsum(0) - self.costs[level] < SELECTION_ENTRIES]
        problem, rows = self._problem(sample, weight * ~held_out)
        weight, held_out = weight[rows], held_out[rows]
        l2 = first = problem.unit * float(weight.mean())
        if min(held_out.sum(), (~held_out).sum()) < MIN_VALIDATION_ROWS:
            return problem.unit

        def attempt(l2: float) -> float:
            problem.fit(l2, _tolerance(problem))
            return problem.loss(weight * held_out)

        best = attempt(l2)
        for factor in (1 / L2_FACTOR, L2_FACTOR):
            start = best
            while L2_RANGE[0] <= l2 * factor / first <= L2_RANGE[1]:
                if (loss := attempt(l2 * factor)) >= best * (1 - 1e-3):
                    break
                best, l2 = loss, l2 * factor
            if best < start:
                break
        return float(f"{l2:.2g}")

    def fit(self, nodes: Tensor, weight: Tensor, l2: float, prune: float) -> tuple[Tensor, ...]:
        """Keys and weights of the pairs that move some logit by `prune`, and the biases."""
        problem, _ = self._problem(nodes, weight)
        problem.fit(l2, _tolerance(problem))
        block, weights, width = problem.block, problem.solution(), self.x.shape[1]
        largest = torch.zeros(len(weights)).scatter_reduce_(
            0, block.rows.columns, block.rows.values.abs(), "amax"
        )
        kept = weights.abs().amax(1) * largest > prune
        bias = block.mean(problem.logits - block.rows @ weights.mul_(kept[:, None]))
        spare = (0, self.children.shape[1] - bias.shape[1])
        keys = block.keys[kept] + nodes[0] * width
        return keys, functional.pad(weights[kept], spare), functional.pad(bias, spare)


def _tolerance(problem: Regressions) -> float:
    """Small problems are cheap to polish."""
    return min(max(1e-8 * len(problem.block.rows.values), 1e-6), 1e-3)
