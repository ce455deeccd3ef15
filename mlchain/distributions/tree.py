"""The probability tree of a classifier chain, with labels in chain order."""

import os
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from shutil import which
from types import ModuleType
from typing import NamedTuple

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from mlchain.linear import SparseRows, sparse_product
from mlchain.precision import product

_KERNEL_LABELS = 4096
_SPARSE_FROM_LABELS = 64
_SPARSE_FORMS = WeakIdKeyDictionary()  # a full-batch fit brings the same labels at every step


@cache
def _kernels() -> ModuleType | None:
    """None without Triton, or the C compiler that it needs, or unless MLCHAIN_KERNELS is 1."""
    usable = find_spec("triton") and (os.environ.get("CC") or which("gcc") or which("clang"))
    wanted = os.environ.get("MLCHAIN_KERNELS") == "1"
    return import_module("mlchain.distributions.kernels") if usable and wanted else None


class HiddenLayer(NamedTuple):
    """Adds `relu(context + sum over i < j of y_i * into[i]) @ out[:, j]` to the logit of y_j.

    Shapes: `context [B, H]`, `into [L, H]`, `out [H, L]`.
    """

    context: Tensor
    into: Tensor
    out: Tensor


@dataclass(frozen=True)
class Tree:
    """A chain as a state that starts at `start [B, L + H]` and moves only at positive labels.

    Label i adds `steps[i]`. The first L numbers of a state are logits, and the other H are the
    inputs of hidden units, which `out [H, L]` turns into a correction of those logits.
    """

    start: Tensor
    steps: Tensor
    out: Tensor

    @classmethod
    def of(cls, logits: Tensor, weights: Tensor, hidden: HiddenLayer | None) -> "Tree":
        steps = weights.to(logits.dtype).triu(1)
        if hidden is None:
            return cls(logits, steps, logits.new_empty(0, len(steps)))
        context, into, out = (tensor.to(logits.dtype) for tensor in hidden)
        return cls(torch.cat([logits, context], 1), torch.cat([steps, into], 1), out)

    def __len__(self) -> int:
        return len(self.start)

    def __getitem__(self, rows: slice | Tensor) -> "Tree":
        return replace(self, start=self.start[rows])

    @property
    def num_labels(self) -> int:
        return len(self.steps)

    @property
    def num_hidden(self) -> int:
        return len(self.out)

    @property
    def kernels(self) -> ModuleType | None:
        """The Triton kernels, if they serve this tree."""
        suits = self.start.is_cuda and self.start.dtype == torch.float32 and not self.num_hidden
        return _kernels() if suits and self.num_labels <= _KERNEL_LABELS else None

    def logits_at(self, state: Tensor, labels: int | slice = slice(None)) -> Tensor:
        """The logits of `labels` if `state [..., L + H]` does not move before them."""
        logits = state[..., : self.num_labels][..., labels]
        if not self.num_hidden:
            return logits
        return logits + product(state[..., self.num_labels :].relu(), self.out[:, labels])

    def logits_along(self, y: Tensor) -> Tensor:
        """Each label's logit given the earlier labels of `y [..., B, L]`, in one pass."""
        count = self.num_labels
        logits = self.start[:, :count] + _label_product(y, self.steps[:, :count])
        if not self.num_hidden:
            return logits
        moves = y[..., :-1, None] * self.steps[:-1, count:]
        context = self.start[:, None, count:].expand(*y.shape[:-1], 1, -1)
        return logits + (torch.cat([context, moves], -2).cumsum(-2).relu() * self.out.T).sum(-1)

    def logits_after(self, prefixes: Tensor) -> Tensor:
        """The logit `[B, S]` of the label that follows each of `prefixes [S, j]`."""
        label, count = prefixes.shape[1], self.num_labels
        moves = product(prefixes, self.steps[:label])
        logits = self.start[:, label, None] + moves[:, label]
        if not self.num_hidden:
            return logits
        units = (self.start[:, None, count:] + moves[:, count:]).relu()
        return logits + product(units, self.out[:, label])


def _label_product(y: Tensor, weights: Tensor) -> Tensor:
    """`y @ weights`. On a CPU, many labels of which few are on go faster as a sparse matrix."""
    large = (
        not torch.compiler.is_compiling()
        and y.shape[-1] >= _SPARSE_FROM_LABELS
        and y.numel() > 2**16
    )
    if not (large and y.is_cpu and not y.requires_grad and not y.is_inference()):
        return product(y, weights)
    version, rows = _SPARSE_FORMS.get(y, (None, None))
    if version != y._version:
        rows = SparseRows.of(y.flatten(0, -2)) if y.sum() < y.numel() / 16 else None
        _SPARSE_FORMS[y] = y._version, rows
    if rows is None:
        return product(y, weights)
    return sparse_product(rows, weights.contiguous()).view(y.shape)
