"""Features whose inner products are a kernel."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from mlchain.blocks import dense_blocks
from mlchain.errors import InputError, check_count
from mlchain.linear import Features, SparseRows
from mlchain.similarity import similarity

MAX_LANDMARKS = 8192
_JITTER = 1e-4
_VARIANCE = 10.0  # of all outputs together; the best l2 is then near 1
_DENSE_FROM = 0.1


class Kernel(nn.Module):
    """Makes a linear head a kernel machine. It has no weights to train.

    The output is k(x, Z) C^-T, centred and scaled, for landmark rows Z with k(Z, Z) = C C^T
    (Williams and Seeger, NIPS 2001). That is exact if every training row is a landmark.
    `prepare` draws the landmarks, and returns them as a CSR matrix.

    >>> x = torch.randn(9, 5)
    >>> Kernel(5, **Kernel.prepare(x, kind="laplace"))(x[:2]).shape
    torch.Size([2, 9])
    """

    offsets: Tensor
    columns: Tensor
    values: Tensor
    whole: Tensor | None
    norms: Tensor
    centre: Tensor
    projection: Tensor

    def __init__(
        self,
        in_features: int,
        offsets: Tensor,
        columns: Tensor,
        values: Tensor,
        kind: str,
        width: float,
        unit_rows: bool,
    ) -> None:
        super().__init__()
        self.in_features, self.out_features = in_features, len(offsets) - 1
        self.kind, self.unit_rows = kind, unit_rows
        rows = SparseRows(offsets, columns, values, (self.out_features, in_features))
        is_dense = len(values) > _DENSE_FROM * math.prod(rows.shape)
        whole = torch.cat(list(dense_blocks(rows, in_features, 1))).double() if is_dense else None
        buffers = {"offsets": offsets, "columns": columns, "values": values, "whole": whole}
        for name, tensor in buffers.items():
            self.register_buffer(name, tensor, persistent=False)

        products = torch.cat([self._products(b.double()) for b in self._blocks(rows)])
        norms = products.diagonal().clone()
        mean_square = float(2 * (norms.mean() - products.mean()))
        self.unit = width**2 * (mean_square if mean_square > 1e-12 else 1.0)
        self.register_buffer("norms", norms / self.unit, persistent=False)
        gram = similarity(kind, products.div_(self.unit), self.norms, self.norms)
        self.register_buffer("centre", gram.mean(0), persistent=False)
        gain = (_VARIANCE / max(1 - float(gram.mean()), _JITTER)) ** 0.5
        gram.diagonal().add_(_JITTER)
        inverse = torch.linalg.solve_triangular(
            torch.linalg.cholesky(gram).T, torch.eye(len(gram)).to(gram) * gain, upper=True
        )
        self.register_buffer("projection", inverse.float(), persistent=False)

    @classmethod
    def prepare(
        cls,
        x: Features,
        kind: str = "rbf",
        width: float = 1.0,
        landmarks: int = 2048,
        unit_rows: bool = False,
    ) -> dict[str, Any]:
        """`width` counts in root mean square distances between rows."""
        check_count("encoder.landmarks", landmarks, most=MAX_LANDMARKS)
        if not isinstance(width, int | float) or not 1e-3 <= width <= 1e3:
            raise InputError(f"encoder.width must be a number from 0.001 to 1000, not {width!r}.")
        drawn = torch.randperm(x.shape[0]) < landmarks
        parts, start = [], 0
        for block in dense_blocks(x, x.shape[1], 1):
            some, start = block[drawn[start : start + len(block)]], start + len(block)
            parts.append(SparseRows.of(functional.normalize(some) if unit_rows else some))
        counts = torch.cat([part.offsets.diff() for part in parts])
        return {
            "offsets": functional.pad(counts.cumsum(0), (1, 0)).int(),
            "columns": torch.cat([part.columns for part in parts]).int(),
            "values": torch.cat([part.values for part in parts]),
            "kind": kind,
            "width": width,
            "unit_rows": unit_rows,
        }

    def _blocks(self, x: Features) -> Any:
        return dense_blocks(x, self.in_features, self.out_features)

    def _products(self, block: Tensor) -> Tensor:
        if self.whole is not None:
            return block @ self.whole.T
        shape = (self.out_features, self.in_features)
        return (SparseRows(self.offsets, self.columns, self.values, shape) @ block.T.contiguous()).T

    def _features(self, block: Tensor) -> Tensor:
        # In float32, the distance between near rows would be all rounding.
        block = (functional.normalize(block) if self.unit_rows else block).double()
        products, norms = self._products(block) / self.unit, block.square().sum(1) / self.unit
        centred = similarity(self.kind, products, norms, self.norms) - self.centre
        with torch.autocast(block.device.type, enabled=False):
            return centred.float() @ self.projection

    def forward(self, x: Features) -> Tensor:
        if torch.compiler.is_compiling() and isinstance(x, Tensor):  # a graph takes any batch whole
            return self._features(x)
        return torch.cat([self._features(block) for block in self._blocks(x)])
