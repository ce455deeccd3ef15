"""Grow a tree and fit its nodes, level by level."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from mlchain.errors import InputError, check_count
from mlchain.label_tree import shape
from mlchain.label_tree.nodes import Nodes
from mlchain.label_tree.sparse import (
    as_sparse,
    is_bag,
    offsets_of,
    owners,
    rarity,
    runs,
    squared_lengths,
    unit_rows,
)
from mlchain.linear import Features, SparseRows
from mlchain.registry import unknown

CERTAIN = 30.0  # a logit
PADDING = 0.4  # of the median squared length: a row of few words stays short, as it says less


@dataclass(frozen=True)
class Settings:
    """The options of `configs/model/label_tree.yaml`, and the penalty."""

    arity: int = 64
    codes: str = "clustered"
    beam_width: int = 10
    prune: float = 0.01
    relevance: float = 0.8
    tf_idf: bool | None = None
    l2: float | None = None

    def __post_init__(self) -> None:
        check_count("model.arity", self.arity, least=2, most=1024)
        check_count("model.beam_width", self.beam_width)
        if self.codes not in (known := ("clustered", "binary")):
            raise unknown("model.codes", self.codes, known)
        for name, value in ("prune", self.prune), ("relevance", self.relevance):
            if not isinstance(value, int | float) or not 0 <= value < 1:
                raise InputError(f"model.{name} must be at least 0 and below 1, not {value!r}.")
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
    scale, padding = None, 0.0
    if tf_idf:
        scale = rarity(x)
        squares = squared_lengths(x.values * scale[x.columns], owners(x), x.shape[0])
        padding = PADDING * float(squares.median())
        x = unit_rows(x, scale, padding)
    arity = 2 if settings.codes == "binary" else settings.arity
    clustered = settings.codes == "clustered" and labels > arity
    parents = shape.narrowed(parents, arity, shape.profiles(parents, x, y) if clustered else None)
    parents, children, levels = shape.by_level(parents, labels)
    nodes = Nodes(x, shape.rows_under(parents, y), children, exclusive, settings.relevance)
    parts, penalties = [], []
    for level in torch.arange(len(children)).split(levels):
        if (l2 := settings.l2) is None:
            l2 = nodes.choose_penalty(level, examples.weight, examples.held_out)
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
        "padding": padding,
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
