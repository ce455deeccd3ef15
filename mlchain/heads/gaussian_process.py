"""Gaussian process regression that learns how much each feature matters."""

from typing import Any

import torch
from torch import Tensor

from mlchain.blocks import dense_blocks
from mlchain.distributions import Gaussian
from mlchain.errors import InputError, check_count, check_switch
from mlchain.heads.kernel_sum import OBJECTIVES, KernelSum, learn, solve
from mlchain.heads.log_warp import LogWarp
from mlchain.heads.real import MAX_LINKED_TARGETS, _RealHead, capped, error_covariance, scale_floors
from mlchain.linear import Features
from mlchain.registry import unknown

MAX_ROWS, MAX_FEATURES = 8192, 4096
_LEFT_OUT = 1024
_DETAIL = "laplace"


class GaussianProcess(_RealHead):
    """Normal targets with the mean k(x, rows) @ coefficients + offsets.

    Target j's kernel k is the `KernelSum` of `scales[groups[j]]` and `shares[groups[j]]`: one part
    of the given `kind`, and perhaps a second for detail. Those and the noise optimise the
    `objective`, under a normal prior of deviation `spread` on each log scale (Rasmussen and
    Williams, 2006, chapter 5). `scale` and `factors` give the leave-one-out errors' covariance.
    Features are clamped to the range of `rows`. With `warp`, the formula holds between a `LogWarp`
    of the features and one of the targets, and the normal lies around the mean carried back.
    Shapes: `rows [N, D]`, `scales [G, C, D]`, `shares [G, C]`, `coefficients [N, L]`.

    >>> x = torch.randn(20, 5)
    >>> GaussianProcess(5, **GaussianProcess.prepare(x, x[:, :2].sin()))(x[:3])
    Gaussian(rows=3, labels=2)
    """

    fitted_by_prepare = local = True
    rows: Tensor
    scales: Tensor
    shares: Tensor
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
        shares = fitted.get("shares", torch.ones(len(fitted["scales"]), 1))
        self.in_features, self.kinds = in_features, [kind, _DETAIL][: shares.shape[1]]
        fitted |= {"shares": shares, "scales": fitted["scales"].view(*shares.shape, in_features)}
        for name in ("rows", "scales", "shares", "coefficients", "groups", "offsets"):
            self.register_buffer(name, fitted[name], persistent=False)
        for name in ("scale", "factors"):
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
        detail: bool = True,
        objective: str = "likelihood",
        cap: float | None = None,
    ) -> dict[str, Any]:
        """If `shared`, targets that are observed in the same rows have one kernel."""
        if x.shape[1] > MAX_FEATURES:
            raise InputError(
                f"A Gaussian process takes at most {MAX_FEATURES:,} features, and the columns make "
                f"{x.shape[1]:,}. Leave out text and many-valued categories, or use model=auto."
            )
        check_count("A Gaussian process's number of features", x.shape[1], most=MAX_FEATURES)
        for name, value in ("shared", shared), ("warp", warp), ("detail", detail):
            check_switch(f"model.{name}", value)
        check_count("A Gaussian's number of targets", y.shape[1], most=MAX_LINKED_TARGETS)
        if not isinstance(spread, int | float) or not 0 < spread <= 100:
            raise InputError(f"model.spread must be above 0 and at most 100, not {spread!r}.")
        if objective not in OBJECTIVES:
            raise unknown("objective", objective, OBJECTIVES)
        kept, floor = torch.randperm(len(y))[:MAX_ROWS].sort().values, scale_floors(y)
        blocks, parts, start = dense_blocks(x, x.shape[1], 1), [], 0
        for block in blocks:
            parts.append(block[kept[(kept >= start) & (kept < start + len(block))] - start])
            start += len(block)
        rows, y = torch.cat(parts), capped(y[kept], cap)
        fitted, measured = {"rows": rows}, y
        if warp:
            feature_warp, target_warp = LogWarp.fit(rows), LogWarp.fit(y)
            rows, y = feature_warp.apply(rows).float(), target_warp.apply(y).float()
        weight = torch.ones(len(y)) if weight is None else weight[kept] / weight[kept].mean()
        offsets = (weight @ y.nan_to_num(0) / (weight @ y.isfinite().float())).nan_to_num(0)
        y, groups = y - offsets, torch.arange(y.shape[1])
        if shared:
            groups = y.isnan().unique(dim=1, return_inverse=True)[1]
        kinds = [kind, _DETAIL] if detail else [kind]
        shares = torch.zeros(int(groups.max()) + 1, len(kinds))
        scales = torch.zeros(*shares.shape, rows.shape[1])
        coefficients, errors = torch.zeros_like(y).double(), torch.full_like(y, torch.nan)
        left_out = torch.randperm(len(y)) < _LEFT_OUT
        for group in range(len(scales)):
            targets = (groups == group).nonzero()[:, 0]
            seen = y[:, targets[0]].isfinite().nonzero()[:, 0]
            if len(seen):
                inputs, outputs, trust = rows[seen], y[seen][:, targets], weight[seen]
                kernel, noise = learn(kinds, inputs, outputs, trust, spread, objective)
                scales[group], shares[group] = kernel.scales, kernel.shares
                (
                    coefficients[seen[:, None], targets],
                    errors[seen[left_out[seen], None], targets],
                ) = solve(kernel, inputs, outputs, noise, left_out[seen])
        if warp:
            estimates = (y + offsets - errors)[left_out]
            target_warp = target_warp.unbiased(estimates, measured[left_out], weight[left_out])
            ceiling = measured.nan_to_num(-torch.inf).amax(0).nan_to_num(neginf=0)
            errors[left_out] = measured[left_out] - target_warp.undo(estimates).float().minimum(
                ceiling
            )
            fitted |= {"feature_warp": torch.stack(feature_warp), "ceiling": ceiling}
            fitted |= {"target_warp": torch.stack(target_warp)}
        fitted |= {"scales": scales, "shares": shares, "coefficients": coefficients}
        fitted |= error_covariance(errors[left_out], floor)
        return fitted | {"kind": kind, "offsets": offsets, "groups": groups}

    def _means(self, block: Tensor) -> Tensor:
        # Past the rows, a kernel drifts back to the offsets; the nearest edge is a better guess.
        rows, block = self.rows, block.clamp(self.rows.amin(0), self.rows.amax(0))
        if self.feature_warp is not None:
            rows, block = map(LogWarp(*self.feature_warp).apply, (rows, block))
        means = self.offsets.double().repeat(len(block), 1)
        for group, settings in enumerate(zip(self.scales, self.shares, strict=True)):
            gram = KernelSum(self.kinds, *settings).gram(block, rows)
            means[:, self.groups == group] += gram @ self.coefficients[:, self.groups == group]
        if self.target_warp is not None:
            means = LogWarp(*self.target_warp).undo(means).clamp(max=self.ceiling)
        return means.float()

    def forward(self, x: Features) -> Gaussian:
        blocks = dense_blocks(x, self.in_features, len(self.rows))
        means = torch.cat([self._means(block) for block in blocks])
        return Gaussian(means / self.scale, self.scale, factors=self.factors)
