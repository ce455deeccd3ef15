"""Grow a tree and fit its nodes, level by level. A node learns from the rows below it alone."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from mlchain.errors import InputError, check_count
from mlchain.label_tree import shape
from mlchain.label_tree.regressions import Regressions
from mlchain.label_tree.sparse import (
    Block,
    as_sparse,
    is_bag,
    offsets_of,
    owners,
    rarity,
    runs,
    take,
    unit_rows,
)
from mlchain.linear import Features, SparseRows
from mlchain.registry import unknown

L2_RANGE, L2_FACTOR = (1e-3, 1e5), 2
MIN_VALIDATION_ROWS, SELECTION_ENTRIES = 4, 2**21
CERTAIN = 30.0


@dataclass(frozen=True)
class Settings:
    """The options of `configs/model/label_tree.yaml`, and the penalty."""

    arity: int = 64
    codes: str = "clustered"
    beam_width: int = 10
    prune: float = 0.01
    tf_idf: bool | None = None
    l2: float | None = None

    def __post_init__(self) -> None:
        check_count("model.arity", self.arity, least=2, most=1024)
        check_count("model.beam_width", self.beam_width)
        if self.codes not in (known := ("clustered", "binary")):
            raise unknown("model.codes", self.codes, known)
        if not 0 <= self.prune < 1:
            raise InputError(f"model.prune must be at least 0 and below 1, not {self.prune!r}.")
        if self.tf_idf not in (None, True, False):
            raise InputError("model.tf_idf must be true, false or null.")


@dataclass(frozen=True)
class Examples:
    """Features, 0/1 labels and row weights. The rows that are `held_out` choose the penalty."""

    x: SparseRows
    y: SparseRows
    weight: Tensor
    held_out: Tensor

    @classmethod
    def of(
        cls, x: Features, y: Features, weight: Tensor | None, held_out: Tensor | None
    ) -> "Examples":
        x, y, rows = as_sparse(x), as_sparse(y), x.shape[0]
        if y.shape[0] != rows or not x.values.is_cpu or not y.values.is_cpu:
            raise InputError("A tree is fitted on as many rows of features as of labels, on a CPU.")
        if ((y.values != 0) & (y.values != 1)).any():
            raise InputError(
                "A label tree needs each of a row's labels to be 0 or 1. For labels that are not "
                "observed, use model=br."
            )
        on = y.values == 1
        y = SparseRows(offsets_of(on.long())[y.offsets], y.columns[on], y.values[on], y.shape)
        weight = torch.ones(rows) if weight is None else weight.float()
        return cls(x, y, weight, torch.rand(rows) < 0.2 if held_out is None else held_out)


def fit_tree(
    examples: Examples, parents: Tensor, certain: Tensor, exclusive: bool, settings: Settings
) -> tuple[dict[str, Any], Tensor]:
    """The arguments of a `Tree` that refines `parents`, and each label's number of rows.

    A `certain` label is on whenever its parent is.
    """
    x, y, labels = examples.x, examples.y, examples.y.shape[1]
    y = shape.with_implied(parents, certain, y)
    tf_idf = is_bag(x.values, x.shape) if settings.tf_idf is None else settings.tf_idf
    scale = rarity(x) if tf_idf else None
    x = x if scale is None else unit_rows(x, scale)
    arity = 2 if settings.codes == "binary" else settings.arity
    clustered = settings.codes == "clustered" and labels > arity
    parents = shape.narrowed(parents, arity, shape.profiles(parents, x, y) if clustered else None)
    parents, children, levels = shape.by_level(parents, labels)
    nodes = _Nodes(x, shape.rows_under(parents, y), children, exclusive)
    parts, penalties = [], []
    for level in torch.arange(len(children)).split(levels):
        l2 = nodes.choose_penalty(level, examples) if settings.l2 is None else settings.l2
        penalties.append(l2)
        for some in runs(nodes.costs[level], shape.ENTRIES_AT_ONCE):
            parts.append(nodes.fit(level[some], examples.weight, l2, settings.prune))
    keys, weights, bias = map(list, zip(*parts, strict=True))
    del parts
    biases = torch.cat(bias).masked_fill_(torch.isin(children, certain), CERTAIN)
    return {
        "children": children.int(),
        "levels": levels,
        "keys": torch.cat(keys),
        "weights": _stacked(weights),
        "bias": biases.masked_fill_(children < 0, -torch.inf),
        "scale": scale,
        "beam_width": settings.beam_width,
        "penalties": penalties,
    }, y.columns.bincount(minlength=labels)


def _stacked(parts: list[Tensor]) -> Tensor:
    """The parts and then a row of zeros. Each part is freed as it is copied."""
    whole = torch.empty(sum(map(len, parts)) + 1, parts[0].shape[1])
    end, whole[-1] = len(whole) - 1, 0
    while parts:
        part = parts.pop()
        whole[end - len(part) : end] = part
        end -= len(part)
    return whole


class _Nodes:
    def __init__(self, x: SparseRows, under: SparseRows, children: Tensor, exclusive: bool) -> None:
        self.x, self.under, self.children, self.exclusive = x, under, children, exclusive
        self.root = under.shape[0] - len(children)
        entries = offsets_of(x.offsets.diff()[under.columns] + children.shape[1] // 4 + 1)
        self.costs = entries[under.offsets[self.root :]].diff()

    def _problem(self, nodes: Tensor) -> tuple[Regressions, Tensor]:
        """The nodes' regressions, and the row behind each of their examples."""
        visits, children = take(self.under, nodes + self.root), self.children[nodes]
        block, rows = Block(take(self.x, visits.columns), visits.offsets.diff()), self.x.shape[0]
        node, slot = (children >= 0).nonzero().unbind(1)
        on = take(self.under, children[node, slot])
        child = owners(on)
        places = torch.searchsorted(
            block.node * rows + visits.columns, node[child] * rows + on.columns
        )
        targets = torch.zeros(len(block.node), children.shape[1])
        targets[places, slot[child]] = 1
        return Regressions(block, targets, self.exclusive), visits.columns

    def choose_penalty(self, level: Tensor, examples: Examples) -> float:
        """Lower the penalty for as long as that helps the held-out rows, at some of the nodes."""
        level = level[torch.randperm(len(level))]
        sample = level[self.costs[level].cumsum(0) - self.costs[level] < SELECTION_ENTRIES]
        problem, rows = self._problem(sample)
        weight, held_out = examples.weight[rows], examples.held_out[rows]
        squares = problem.block.rows.values.square().mean().nan_to_num(1)
        l2 = float(squares * len(problem.block.rows.values) / max(len(rows), 1) * weight.mean())
        if min(held_out.sum(), (~held_out).sum()) < MIN_VALIDATION_ROWS or not l2 > 0:
            return 1.0

        def attempt(l2: float) -> float:
            problem.fit(weight * ~held_out, l2, _tolerance(problem))
            return problem.loss(weight * held_out)

        best = attempt(l2)
        for factor in (1 / L2_FACTOR, L2_FACTOR):
            start = best
            while L2_RANGE[0] <= l2 * factor <= L2_RANGE[1]:
                if (loss := attempt(l2 * factor)) >= best * (1 - 1e-3):
                    break
                best, l2 = loss, l2 * factor
            if best < start:
                break
        return float(f"{l2:.2g}")

    def fit(self, nodes: Tensor, weight: Tensor, l2: float, prune: float) -> tuple[Tensor, ...]:
        """Keys and weights of the pairs that move some logit by `prune`, and the biases."""
        problem, rows = self._problem(nodes)
        problem.fit(weight[rows], l2, _tolerance(problem))
        block, weights, width = problem.block, problem.solution(), self.x.shape[1]
        largest = torch.zeros(len(weights)).scatter_reduce_(
            0, block.rows.columns, block.rows.values.abs(), "amax"
        )
        kept = weights.abs().amax(1) * largest > prune
        bias = block.mean(problem.logits - block.rows @ weights.mul_(kept[:, None]))
        return block.keys[kept] + nodes[0] * width, weights[kept], bias


def _tolerance(problem: Regressions) -> float:
    """Small problems are cheap to polish."""
    return min(max(1e-8 * len(problem.block.rows.values), 1e-6), 1e-3)
