"""Rearranging sparse rows, and products with a weight vector of its own for each node."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from mlchain.linear import Features, SparseRows


def as_sparse(x: Features) -> SparseRows:
    """Float32 rows, whatever their storage."""
    x = SparseRows.of(x.detach()) if isinstance(x, Tensor) else x
    return replace(x, values=x.values.float())


def offsets_of(counts: Tensor) -> Tensor:
    return torch.cat([counts.new_zeros(1), counts.cumsum(0)])


def owners(x: SparseRows) -> Tensor:
    """The row of each stored entry."""
    return torch.repeat_interleave(x.offsets.diff().long(), output_size=len(x.values))


def take(x: SparseRows, rows: Tensor | slice) -> SparseRows:
    if isinstance(rows, slice):
        start, stop, step = rows.indices(x.shape[0])
        if step == 1:
            offsets = x.offsets[start : max(start, stop) + 1]
            part = slice(int(offsets[0]), int(offsets[-1]))
            shape = (len(offsets) - 1, x.shape[1])
            return SparseRows(offsets - offsets[0], x.columns[part], x.values[part], shape)
    starts, counts = x.offsets[:-1][rows], x.offsets[1:][rows].long()
    counts = counts - starts
    offsets = offsets_of(counts)
    entries = (starts - offsets[:-1]).repeat_interleave(counts)
    entries += torch.arange(len(entries), device=entries.device)
    columns, values = (part.index_select(0, entries) for part in (x.columns, x.values))
    return SparseRows(offsets.to(columns.dtype), columns, values, (len(counts), x.shape[1]))


def squared_lengths(values: Tensor, rows: Tensor, count: int) -> Tensor:
    return values.new_zeros(count).index_add_(0, rows, values.square())


def unit_rows(x: SparseRows, scale: Tensor | None = None, padding: float = 0) -> SparseRows:
    """Each column times its `scale`, and then each row over sqrt(its length² + `padding`)."""
    values = x.values if scale is None else x.values * scale.index_select(0, x.columns)
    rows = owners(x)
    squares = squared_lengths(values, rows, x.shape[0]).add_(padding)
    return replace(x, values=values * squares.clamp_(min=1e-30).rsqrt_().index_select(0, rows))


def is_bag(values: Tensor, shape: Sequence[int]) -> bool:
    """Whether a matrix with these stored `values` looks like counts or weights of words."""
    mostly_zero = 4 * int(values.count_nonzero()) < shape[0] * shape[1]
    return shape[1] >= 100 and mostly_zero and not (values < 0).any()


def rarity(x: SparseRows) -> Tensor:
    """The scale at which each column's mean nonzero size is its inverse document frequency."""
    rows, width = x.shape
    uses = x.columns[x.values != 0].bincount(minlength=width)
    sums = x.columns.bincount(x.values.abs().double(), minlength=width)
    return ((1 + ((1 + rows) / (1 + uses)).log()) * uses / sums).nan_to_num(0).float()


def multiply(left: SparseRows, right: SparseRows) -> SparseRows:
    with warnings.catch_warnings(action="ignore"):  # that CSR tensors are in beta
        a, b = (
            torch.sparse_csr_tensor(x.offsets.long(), x.columns.long(), x.values, x.shape)
            for x in (left, right)
        )
        return SparseRows.of(a @ b)


def runs(costs: Tensor, budget: int) -> list[slice]:
    """Consecutive items in runs that cost about `budget`, or that are one costlier item."""
    ends = costs.cumsum(0) // budget
    bounds = offsets_of(ends.unique_consecutive(return_counts=True)[1])
    heavy = (costs >= budget).nonzero()[:, 0] + 1
    cuts = torch.cat([bounds, heavy]).unique().tolist()
    return list(map(slice, cuts[:-1], cuts[1:]))


class Block:
    """Rows that belong to several nodes, `counts[n]` in a row to node n, as one matrix.

    Its columns are the (node, feature) pairs that occur, so the nodes share no weight. `keys`
    names them, as node * features + feature.
    """

    def __init__(self, x: SparseRows, counts: Tensor) -> None:
        self.counts, self.node, rows = counts, torch.repeat_interleave(counts), owners(x)
        keys, order = (self.node[rows] * x.shape[1] + x.columns).sort(stable=True)
        self.keys, pair, uses = keys.unique_consecutive(return_inverse=True, return_counts=True)
        shape = (x.shape[0], len(self.keys))
        columns = torch.empty_like(pair).scatter_(0, order, pair)
        self.rows = SparseRows(x.offsets.long(), columns, x.values, shape)
        self.pairs = SparseRows(offsets_of(uses), rows[order], x.values[order], shape[::-1])
        every = torch.arange(shape[0])
        self._members = SparseRows(
            offsets_of(counts), every, torch.ones(shape[0]), (len(counts), shape[0])
        )

    def variance(self) -> float:
        """The rows' mean squared distance from their node's mean, or 0 if that is mere rounding."""
        rows = len(self.node)
        means = self.pairs @ self.spread(self.counts[:, None].double().rsqrt()).expand(rows, 1)
        squares = float(self.rows.values.double().square().sum())
        left = squares - float(means.square().sum())
        return left / rows if left > 1e-10 * squares else 0.0

    def similarity(self, values: Tensor) -> Tensor:
        """`x @ x.T @ values` within each node, for `values [rows, n]`."""
        return self.rows @ (self.pairs @ values)

    def total(self, values: Tensor) -> Tensor:
        """Each node's sum of `values [rows, n]`."""
        return self._members @ values

    def mean(self, values: Tensor) -> Tensor:
        return self.total(values) / self.counts.clamp(min=1)[:, None]

    def spread(self, values: Tensor) -> Tensor:
        """A node's `values [nodes, n]` for each of its rows."""
        return values if len(values) == 1 else values.index_select(0, self.node)
