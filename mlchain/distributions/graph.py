"""Which pairs of labels interact."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from mlchain.errors import InputError, check_count

MAX_LABELS_WITH_CYCLES = 4096


class Level(NamedTuple):
    """The labels at one depth of a forest, their parents' places in the level above, and the
    edges that lead there."""

    labels: Tensor
    parents: Tensor
    edges: Tensor


class Graph:
    """Undirected `edges [E, 2]` between label columns. Without `edges`, every pair is linked.

    `levels` holds a forest from its roots down, and is None for a graph with a cycle.

    >>> len(Graph(3, [(0, 1), (1, 2)]).levels), Graph(3).levels
    (3, None)
    """

    def __init__(self, num_labels: int, edges: Sequence | Tensor | None = None) -> None:
        self.num_labels = num_labels
        name = "The number of labels in a graph that is not a tree or a sequence"
        with torch.inference_mode(False):
            if edges is None:
                check_count(name, num_labels, most=MAX_LABELS_WITH_CYCLES)
                self.edges = torch.triu_indices(num_labels, num_labels, 1).T
            else:
                self.edges = _checked(edges, num_labels)
            self.levels = self._levels() if len(self.edges) < num_labels else None
        if self.levels is None:
            check_count(name, num_labels, most=MAX_LABELS_WITH_CYCLES)

    @staticmethod
    @lru_cache(maxsize=8)
    def unlinked(num_labels: int) -> "Graph":
        return Graph(num_labels, [])

    def _levels(self) -> list[Level] | None:
        neighbours: list[list[tuple[int, int]]] = [[] for _ in range(self.num_labels)]
        for edge, (left, right) in enumerate(self.edges.tolist()):
            neighbours[left].append((right, edge))
            neighbours[right].append((left, edge))
        levels: list[list[tuple[int, int, int]]] = []
        seen: set[int] = set()
        for root in range(self.num_labels):
            frontier, depth = [] if root in seen else [(root, 0, -1)], 0
            while frontier:
                if depth == len(levels):
                    levels.append([])
                children = []
                for label, parent, edge in frontier:
                    if label in seen:
                        return None
                    seen.add(label)
                    place = len(levels[depth])
                    levels[depth].append((label, parent, edge))
                    children += [(child, place, e) for child, e in neighbours[label] if e != edge]
                frontier, depth = children, depth + 1
        return [Level(*torch.tensor(level).T) for level in levels]


def _checked(edges: Sequence | Tensor, num_labels: int) -> Tensor:
    wrong = InputError(
        f"A graph's edges must be pairs of different label columns from 0 to {num_labels - 1}, "
        "each pair once, such as [[0, 1], [1, 2]]."
    )
    try:
        pairs = torch.as_tensor(edges).cpu().clone()
    except (TypeError, ValueError, RuntimeError) as error:
        raise wrong from error
    if not pairs.numel():
        return torch.zeros(0, 2, dtype=torch.long)
    if pairs.is_floating_point() or pairs.dtype == torch.bool or pairs.shape[1:] != (2,):
        raise wrong
    low, high = pairs.long().aminmax(dim=1)
    repeated = len((low * num_labels + high).unique()) < len(pairs)
    if repeated or ((low < 0) | (low == high) | (high >= num_labels)).any():
        raise wrong
    return pairs.long()


def chow_liu_edges(y: Tensor) -> Tensor:
    """The spanning tree `[L - 1, 2]` with the most mutual information between the labels `y`.

    A pair is counted on the rows that observe both. Chow and Liu, 1968.
    """
    check_count("The number of labels for graph=tree", y.shape[1], most=MAX_LABELS_WITH_CYCLES)
    values = torch.stack([y == 0, y == 1]).float()
    joint = torch.einsum("ani,bnj->abij", values, values) + 1e-6
    joint /= joint.sum((0, 1))
    independent = joint.sum(0, keepdim=True) * joint.sum(1, keepdim=True)
    information = (joint * (joint / independent).log()).sum((0, 1))
    # Prim's algorithm
    outside = torch.arange(y.shape[1], device=y.device) > 0
    best, nearest = information[0], torch.zeros_like(outside, dtype=torch.long)
    edges = []
    for _ in range(y.shape[1] - 1):
        label = int(best.where(outside, -torch.inf).argmax())
        edges.append((int(nearest[label]), label))
        outside[label] = False
        nearest = nearest.masked_fill(information[label] > best, label)
        best = best.maximum(information[label])
    return torch.tensor(edges, dtype=torch.long).view(-1, 2)
