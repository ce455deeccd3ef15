"""A linear layer for dense and sparse rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from mlchain.errors import InputError


@dataclass(frozen=True)
class SparseRows:
    """A CSR matrix that keeps its transpose, which a full-batch fit needs at every step."""

    offsets: Tensor
    columns: Tensor
    values: Tensor
    shape: tuple[int, ...]

    @classmethod
    def of(cls, x: Tensor) -> "SparseRows":
        if x.layout == torch.strided:  # much quicker than `to_sparse_csr`
            rows, columns = x.nonzero().unbind(1)
            offsets = torch.searchsorted(rows, torch.arange(len(x) + 1, device=x.device))
            return cls(offsets, columns, x[rows, columns], x.shape)
        x = x.to_sparse_csr()
        return cls(x.crow_indices(), x.col_indices(), x.values(), x.shape)

    @cached_property
    def transposed(self) -> "SparseRows":
        rows = torch.repeat_interleave(self.offsets.diff(), output_size=len(self.values))
        columns, order = self.columns.sort(stable=True)
        starts = torch.arange(self.shape[1] + 1, device=rows.device, dtype=columns.dtype)
        offsets = torch.searchsorted(columns, starts).to(rows.dtype)
        return SparseRows(offsets, rows[order], self.values[order], self.shape[::-1])

    def __matmul__(self, dense: Tensor) -> Tensor:
        return functional.embedding_bag(
            self.columns,
            dense,
            self.offsets,
            mode="sum",
            per_sample_weights=self.values.to(dense.dtype),
            include_last_offset=True,
        )


Features = Tensor | SparseRows


def dense(x: Features) -> Tensor:
    """One batch as an ordinary tensor, for layers that take nothing else."""
    if isinstance(x, Tensor):
        return x.to_dense()
    rows = torch.repeat_interleave(x.offsets.diff(), output_size=len(x.values))
    return x.values.new_zeros(x.shape).index_put_((rows, x.columns), x.values, accumulate=True)


class _SparseProduct(torch.autograd.Function):
    """`rows @ weight`. The stock gradient of `embedding_bag` sorts the columns on every call."""

    @staticmethod
    def forward(ctx: Any, rows: SparseRows, weight: Tensor) -> Tensor:
        ctx.rows = rows
        return rows @ weight.detach()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, ctx.rows.transposed @ gradient.contiguous()


sparse_product = _SparseProduct.apply


class Linear(nn.Module):
    """`x @ weight + bias` for `x` of shape `[B, D]`, dense or sparse. Sparse stays sparse."""

    def __init__(self, in_features: int, out_features: int) -> None:
        super().__init__()
        if min(in_features, out_features) < 1:
            raise InputError(
                f"A layer needs at least 1 input and 1 output, not {in_features} and "
                f"{out_features}."
            )
        bound = in_features**-0.5
        self.weight = nn.Parameter(torch.empty(in_features, out_features).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.zeros(out_features))

    def forward(self, x: Features) -> Tensor:
        if not isinstance(x, Tensor | SparseRows):
            raise InputError(f"Features must be a tensor, not a {type(x).__name__}.")
        if len(x.shape) != 2 or x.shape[1] != len(self.weight):
            raise InputError(
                f"Expected features of shape [rows, {len(self.weight)}], not {list(x.shape)}."
            )
        if isinstance(x, Tensor):
            if x.layout == torch.strided:
                return torch.addmm(self.bias, x.to(self.weight.dtype), self.weight)
            return (SparseRows.of(x) @ self.weight).add_(self.bias)
        return sparse_product(x, self.weight).add_(self.bias)

    @torch.no_grad()
    def make_constant(self, output: Tensor) -> None:
        """Give `output` for every input: the usual start of a fit."""
        self.weight.zero_()
        self.bias.copy_(output)

    def extra_repr(self) -> str:
        return "{} -> {}".format(*self.weight.shape)
