"""Linear regressions in closed form, in which the targets borrow strength from each other."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from mlchain.blocks import dense_blocks
from mlchain.distributions import Gaussian
from mlchain.errors import InputError
from mlchain.heads.real import _RealHead, scale_floors
from mlchain.linear import Features, Linear

MAX_CELLS = 2**27


class _Regression(NamedTuple):
    """The targets `columns` on the `rows` that observe them, through the features' SVD."""

    rows: Tensor
    columns: Tensor
    left: Tensor
    singular: Tensor
    right: Tensor
    x_mean: Tensor
    y: Tensor

    def ridge(self, alpha: float) -> tuple[Tensor, Tensor]:
        """Coefficients `[D + 1, L]` with the intercept last, and leave-one-out predictions."""
        kept = self.singular**2 / (self.singular**2 + alpha)
        y_mean = self.y.mean(0)
        projected = kept[:, None] * (self.left.T @ (self.y - y_mean))
        weight = self.right.T @ (projected / self.singular[:, None])
        leverage = self.left**2 @ kept + 1 / len(self.y)
        errors = (self.y - y_mean - self.left @ projected) / (1 - leverage).clamp(min=1e-9)[:, None]
        return torch.vstack([weight, y_mean - self.x_mean @ weight]), self.y - errors


def _regressions(x: Tensor, y: Tensor) -> Iterator[_Regression]:
    patterns, group = (~y.isnan()).unique(dim=1, return_inverse=True)
    for number, rows in enumerate(patterns.T):
        if rows.sum() < 2:
            raise InputError("This model needs two observed values of every target.")
        x_mean, columns = x[rows].mean(0), group == number
        left, singular, right = torch.linalg.svd(x[rows] - x_mean, full_matrices=False)
        rank = int((singular > 1e-5 * singular[0].clamp(min=1e-3)).sum())
        parts = (left[:, :rank], singular[:rank], right[:rank])
        yield _Regression(rows, columns, *parts, x_mean, y[rows][:, columns])


def _tuned_ridge(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """As `ridge`, with each target's alpha chosen by its leave-one-out error."""
    coefficients, held_out = y.new_empty(x.shape[1] + 1, y.shape[1]), y.nanmean(0).repeat(len(y), 1)
    for part in _regressions(x, y):
        best = part.ridge(1e6)
        for alpha in torch.logspace(5, -3, 17).tolist():
            trial = part.ridge(alpha)
            better = (trial[1] - part.y).norm(dim=0) < (best[1] - part.y).norm(dim=0)
            best = trial[0].where(better, best[0]), trial[1].where(better, best[1])
        coefficients[:, part.columns] = best[0]
        held_out[part.rows[:, None] & part.columns] = best[1].flatten()
    return coefficients, held_out


class _Solved(_RealHead):
    """Independent normals with means `[x, 1] @ coefficients` and a `scale [L]`."""

    fitted_by_prepare = True
    scale: Tensor

    def __init__(self, in_features: int, coefficients: Tensor, scale: Tensor) -> None:
        super().__init__()
        self.register_buffer("scale", scale, persistent=False)
        self.linear = Linear(in_features, len(scale)).requires_grad_(False)
        self.linear.weight.copy_(coefficients[:-1] / scale)
        self.linear.bias.copy_(coefficients[-1] / scale)

    @staticmethod
    def solve(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        raise NotImplementedError

    @classmethod
    def prepare(
        cls, x: Features, y: Tensor, weight: Tensor | None = None, **options: Any
    ) -> dict[str, Any]:
        if weight is not None and (weight != weight[0]).any():
            raise InputError(
                "This model cannot take row weights. Use model=independent_regression."
            )
        if x.shape[0] * x.shape[1] > MAX_CELLS:
            raise InputError(
                f"This model takes up to {MAX_CELLS:,} rows x features. Use "
                "model=independent_regression."
            )
        dense = torch.cat(list(dense_blocks(x, x.shape[1], 1))).double()
        coefficients, scale = cls.solve(dense, y.double())
        scale = scale.float().maximum(scale_floors(y))
        return {"coefficients": coefficients.float(), "scale": scale, **options}

    def forward(self, x: Features) -> Gaussian:
        return Gaussian(self.linear(x), self.scale)


class JamesStein(_Solved):
    """Independent least squares, with all targets' slopes shrunk by one factor.

    The factor is max(0, 1 - (p - 2) / S), for p slopes in all, and S the sum over targets of the
    explained sum of squares over the noise variance (James and Stein, 1961).
    """

    @staticmethod
    def solve(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        coefficients, scale = y.new_empty(x.shape[1] + 1, y.shape[1]), y.new_empty(y.shape[1])
        slopes, signal = 0, 0.0
        for part in _regressions(x, y):
            rows, rank = part.left.shape
            if rows <= rank + 1:
                raise InputError(
                    "James-Stein shrinkage needs more rows than features. Use "
                    "model=independent_regression."
                )
            centred = part.y - part.y.mean(0)
            explained = (part.left.T @ centred).square().sum(0)
            noise = ((centred.square().sum(0) - explained) / (rows - rank - 1)).clamp(min=1e-12)
            coefficients[:, part.columns] = part.ridge(0)[0]
            scale[part.columns] = (noise * (1 + (rank + 1) / rows)).sqrt()
            slopes += rank * int(centred.any(0).sum())
            signal += float((explained / noise).sum())
        factor = max(0, 1 - max(slopes - 2, 0) / max(signal, 1e-12))
        coefficients *= factor
        coefficients[-1] += (1 - factor) * y.nanmean(0)
        return coefficients, scale


class StackedRegression(_Solved):
    """A second ridge regression of each target on every target's first prediction.

    The second stage learns from leave-one-out predictions, which also choose both penalties.
    """

    @staticmethod
    def solve(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        first, held_out = _tuned_ridge(x, y)
        # It learns a correction, so that a strong penalty leaves the first stage as it is.
        second, corrections = _tuned_ridge(held_out, y - held_out)
        coefficients = first + first @ second[:-1]
        coefficients[-1] += second[-1]
        return coefficients, (y - held_out - corrections).square().nanmean(0).sqrt()
