"""Which labels a label may see: orders, and graphs of parents."""

import heapq
from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

import torch
from torch import Tensor

from mlchain.errors import InputError, check_count

Edges = Sequence[Sequence[int]]


def as_order(order: Sequence[int] | Tensor | None, num_labels: int) -> Tensor | None:
    """`order` as a checked permutation of the label columns."""
    if order is None:
        return None
    places = order.tolist() if isinstance(order, Tensor) else list(order)
    if len(places) != num_labels or set(places) != set(range(num_labels)):
        raise InputError(f"order must list each of 0 to {num_labels - 1} once, not {order}.")
    return torch.tensor(places, dtype=torch.long)


def parents_first(edges: Edges, order: Tensor | None, num_labels: int) -> tuple[Tensor, Tensor]:
    """An order with parents before children, and the edges as a mask `[L, L]` over its places.

    Where the graph leaves a choice, the label that is earlier in `order` goes first.
    """
    preferred = list(range(num_labels)) if order is None else order.tolist()
    rank = {column: place for place, column in enumerate(preferred)}
    sorter: TopologicalSorter[int] = TopologicalSorter(dict.fromkeys(preferred, ()))
    allowed = torch.zeros(num_labels, num_labels, dtype=torch.bool)
    for edge in edges.tolist() if hasattr(edges, "tolist") else edges:
        if not isinstance(edge, Sequence) or len(edge) != 2:
            raise InputError(f"edges must be pairs of label columns, [parent, child], not {edge}.")
        for column in edge:
            check_count("A label column in edges", column, least=0, most=num_labels - 1)
        sorter.add(edge[1], edge[0])
        allowed[edge[0], edge[1]] = True
    try:
        sorter.prepare()
    except CycleError as error:
        cycle = " -> ".join(map(str, error.args[1]))
        raise InputError(f"edges has the cycle {cycle}. Remove one of its edges.") from error
    ready: list[int] = []
    columns = []
    while sorter.is_active():
        for column in sorter.get_ready():
            heapq.heappush(ready, rank[column])
        columns.append(preferred[heapq.heappop(ready)])
        sorter.done(columns[-1])
    return torch.tensor(columns), allowed[columns][:, columns]


def reach(mask: Tensor) -> int:
    """The most places that an edge of `mask [L, L]` spans, and at least 1."""
    first_parent = mask.byte().argmax(0)
    spans = torch.arange(len(mask)) - first_parent
    return int(spans.where(mask.any(0), 1).max())
