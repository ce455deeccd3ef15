"""Gaussian process regression that learns how much each feature matters."""

from typing import Any

import torch
from torch import Tensor

from mlchain.blocks import dense_blocks
from mlchain.distributions import Gaussian
from mlchain.errors import InputError, check_count
from mlchain.heads.log_warp import LogWarp
from mlchain.heads.real import MAX_LINKED_TARGETS, _RealHead, scale_floors
from mlchain.linear import Features
from mlchain.similarity import similarity

MAX_ROWS, MAX_FEATURES = 8192, 4096
_STEPS, _ROWS_A_STEP, _LEFT_OUT = 30, 512, 1024
_LEAST_NOISE = 1e-4


class GaussianProcess(_RealHead):
    """Normal targets with the mean k(x * s, rows * s) @ coefficients + offsets.

    Target j uses the feature scales s = `scales[groups[j]]`. Those and the noise maximise the
    marginal likelihood, under a normal prior of deviation `spread` on each log scale (Rasmussen
    and Williams, 2006). `scale` and `factors` give the covariance of the leave-one-out errors.
    Features are clamped to the range of `rows`. With `warp`, the formula holds between a `LogWarp`
    of the features and one of the targets, and the normal lies around the mean carried back.
    Shapes: `rows [N, D]`, `scales [G, D]`, `coefficients [N, L]`.

    >>> x = torch.randn(20, 5)
    >>> GaussianProcess(5, **GaussianProcess.prepare(x, x[:, :2].sin()))(x[:3])
    Gaussian(rows=3, labels=2)
    """

    fitted_by_prepare = True
    rows: Tensor
    scales: Tensor
    coefficients: Tensor
    groups: Tensor
    offsets: Tensor
    scale: Tensor
    factors: Tensor
    feature_warp: Tensor | None
    target_warp: Tensor | None
    ceiling: Tensor | None

    def __init__(self, in_features: int, kind: str, **fitted: Tensor) -> None:
        super().__init__()
        self.in_features, self.kind = in_features, kind
        for name in ("rows", "scales", "coefficients", "groups", "offsets", "scale", "factors"):
            self.register_buffer(name, fitted[name], persistent=False)
        for name in ("feature_warp", "target_warp", "ceiling"):
            self.register_buffer(name, fitted.get(name), persistent=False)

    @classmethod
    def prepare(  # type: ignore[override]
        cls,
        x: Features,
        y: Tensor,
        weight: Tensor | None = None,
        kind: str = "laplace",
        spread: float = 0.3,
        shared: bool = True,
        warp: bool = False,
    ) -> dict[str, Any]:
        """If `shared`, targets that are observed in the same rows have one kernel."""
        check_count("A Gaussian process's number of features", x.shape[1], most=MAX_FEATURES)
        check_count("A Gaussian's number of targets", y.shape[1], most=MAX_LINKED_TARGETS)
        if not isinstance(spread, int | float) or not 0 < spread <= 100:
            raise InputError(f"model.spread must be above 0 and at most 100, not {spread!r}.")
        kept, floor = torch.randperm(len(y))[:MAX_ROWS].sort().values, scale_floors(y)
        blocks, parts, start = dense_blocks(x, x.shape[1], 1), [], 0
        for block in blocks:
            parts.append(block[kept[(kept >= start) & (kept < start + len(block))] - start])
            start += len(block)
        rows, y = torch.cat(parts), y[kept]
        fitted, measured = {"rows": rows}, y
        if warp:
            feature_warp, target_warp = LogWarp.fit(rows), LogWarp.fit(y)
            rows, y = feature_warp.apply(rows).float(), target_warp.apply(y).float()
        weight = torch.ones(len(y)) if weight is None else weight[kept] / weight[kept].mean()
        offsets = (weight @ y.nan_to_num(0) / (weight @ y.isfinite().float())).nan_to_num(0)
        y, groups = y - offsets, torch.arange(y.shape[1])
        if shared:
            groups = y.isnan().unique(dim=1, return_inverse=True)[1]
        scales = torch.zeros(int(groups.max()) + 1, rows.shape[1])
        coefficients, errors = torch.zeros_like(y).double(), torch.full_like(y, torch.nan)
        left_out = torch.randperm(len(y)) < _LEFT_OUT
        for group in range(len(scales)):
            targets = (groups == group).nonzero()[:, 0]
            seen = y[:, targets[0]].isfinite().nonzero()[:, 0]
            if len(seen):
                inputs, outputs, trust = rows[seen], y[seen][:, targets], weight[seen]
                scales[group], noise = _learn(kind, inputs, outputs, trust, spread)
                (
                    coefficients[seen[:, None], targets],
                    errors[seen[left_out[seen], None], targets],
                ) = _solve(kind, inputs.double() * scales[group], outputs, noise, left_out[seen])
        if warp:
            estimates = (y + offsets - errors)[left_out]
            target_warp = target_warp.unbiased(estimates, measured[left_out], weight[left_out])
            ceiling = measured.nan_to_num(-torch.inf).amax(0).nan_to_num(neginf=0)
            errors[left_out] = measured[left_out] - target_warp.undo(estimates).float().minimum(
                ceiling
            )
            fitted |= {"feature_warp": torch.stack(feature_warp), "ceiling": ceiling}
            fitted |= {"target_warp": torch.stack(target_warp)}
        fitted |= {"scales": scales, "coefficients": coefficients, "groups": groups}
        return fitted | {"kind": kind, "offsets": offsets} | _noise(errors[left_out], floor)

    def _means(self, block: Tensor) -> Tensor:
        # Past the rows, a kernel drifts back to the offsets; the nearest edge is a better guess.
        rows, block = self.rows, block.clamp(self.rows.amin(0), self.rows.amax(0))
        if self.feature_warp is not None:
            rows, block = map(LogWarp(*self.feature_warp).apply, (rows, block))
        means = self.offsets.double().repeat(len(block), 1)
        for group, scales in enumerate(self.scales.double()):
            kernel = _kernel(self.kind, block * scales, rows * scales)
            means[:, self.groups == group] += kernel @ self.coefficients[:, self.groups == group]
        if self.target_warp is not None:
            means = LogWarp(*self.target_warp).undo(means).clamp(max=self.ceiling)
        return means.float()

    def forward(self, x: Features) -> Gaussian:
        blocks = dense_blocks(x, self.in_features, len(self.rows))
        means = torch.cat([self._means(block) for block in blocks])
        return Gaussian(means / self.scale, self.scale, factors=self.factors)


def _kernel(kind: str, left: Tensor, right: Tensor) -> Tensor:
    return similarity(kind, left @ right.T, left.square().sum(1), right.square().sum(1))


@torch.enable_grad()
def _learn(kind: str, x: Tensor, y: Tensor, weight: Tensor, spread: float) -> tuple[Tensor, Tensor]:
    """The feature scales `[D]`, and each row's noise variance over the signal's."""
    x, y = (x - x.mean(0)).double(), y.double()
    unit = (2 * x.square().sum(1).mean()).clamp(min=1e-12).rsqrt()
    own, common, log_noise = (x.new_zeros(size).requires_grad_() for size in (x.shape[1], 1, 1))
    optimizer = torch.optim.Adam([own, common, log_noise], betas=(0.8, 0.95))

    def settings() -> tuple[Tensor, Tensor]:
        return (own + common).exp() * unit, ((log_noise - 2).exp() + _LEAST_NOISE) / weight

    for step in range(_STEPS):
        some, (scales, noise) = torch.randperm(len(x))[:_ROWS_A_STEP], settings()
        gram = _kernel(kind, x[some] * scales, x[some] * scales) + noise[some].diag()
        with torch.no_grad():  # the gradient by `gram`, with each target's variance at its best
            inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram))
            solved = inverse @ y[some]
            variance = (solved * y[some]).mean(0)
            slope = inverse * (variance > 0).sum() - solved / variance.clamp(min=1e-30) @ solved.T
        optimizer.zero_grad()
        ((slope * gram).sum() * len(x) / len(some) + (own / spread).square().sum()).backward()
        optimizer.param_groups[0]["lr"] = 0.32 - 0.3 * step / _STEPS
        optimizer.step()
    scales, noise = settings()
    return scales.detach().float(), noise.detach()


def _solve(kind: str, x: Tensor, y: Tensor, noise: Tensor, some: Tensor) -> tuple[Tensor, Tensor]:
    """The coefficients, and the leave-one-out errors of the rows where `some` is true."""
    gram = x.new_empty(len(x), len(x))
    for rows, block in zip(gram.split(256), x.split(256), strict=True):
        rows.copy_(_kernel(kind, block, x))
    gram.diagonal().add_(noise)
    root = torch.linalg.cholesky(gram)
    del gram
    coefficients = torch.cholesky_solve(y.double(), root)
    units = (torch.arange(len(x))[:, None] == some.nonzero()[:, 0]).double()
    precisions = torch.linalg.solve_triangular(root, units, upper=False).square().sum(0)
    return coefficients, (coefficients[some] / precisions[:, None]).float()


def _noise(errors: Tensor, floor: Tensor) -> dict[str, Tensor]:
    """A `Gaussian`'s arguments for the covariance of `errors`, shrunk toward its diagonal."""
    deviation = errors.square().nanmean(0).sqrt().nan_to_num(1).maximum(floor)
    scaled, count = (errors / deviation).nan_to_num(0), errors.shape[1]
    norms = scaled.norm(dim=0).clamp(min=len(scaled) ** 0.5)
    correlation = (scaled.T @ scaled / norms / norms[:, None]).fill_diagonal_(1)
    values, vectors = torch.linalg.eigh(correlation)
    own = count / (count + len(errors))
    factors = (values.clamp(min=0) * (1 - own) / own).sqrt()[:, None] * vectors.T
    return {"scale": deviation * own**0.5, "factors": factors}
