"""The open nodes of all rows' searches, in one flat list."""

from typing import NamedTuple

import torch
from torch import Tensor

from mlchain.distributions.base import chunk_size


class Children(NamedTuple):
    """Nodes yet to be completed: each is a parent with one label changed."""

    row: Tensor
    log_prob: Tensor
    parent: Tensor
    label: Tensor

    def take(self, positions: Tensor) -> "Children":
        return Children(*(field.index_select(0, positions) for field in self))


def row_maxima(nodes: Tensor, row: Tensor, values: Tensor, num_rows: int) -> tuple[Tensor, Tensor]:
    """Among `nodes`, the last with its row's largest value, for each row that has one."""
    row, values = row.index_select(0, nodes), values.index_select(0, nodes)
    largest = values.new_full((num_rows,), -torch.inf).scatter_reduce_(0, row, values, "amax")
    nodes = (nodes + 1) * (values == largest.index_select(0, row))
    last = nodes.new_zeros(num_rows).scatter_reduce_(0, row, nodes, "amax")
    rows = last.nonzero()[:, 0]
    return last.index_select(0, rows) - 1, rows


def pieces(children: Children, width: int) -> list[Children]:
    """Split between rows, so that memory is bounded and a row's search ignores its batch."""
    count = -(-2 * len(children.row) * width // chunk_size(children.row.device))
    if count <= 1:
        return [children] * count
    ends = torch.bincount(children.row).cumsum(0)
    piece = ((ends - 1) * count // len(children.row)).index_select(0, children.row)
    parts = ((piece == number).nonzero()[:, 0] for number in range(count))
    return [children.take(part) for part in parts if len(part)]
