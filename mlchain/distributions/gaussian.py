"""Jointly normal targets: independent, chained, or with shared factors."""

from collections.abc import Sequence

import torch
from torch import Tensor

from mlchain.distributions.base import as_rows
from mlchain.distributions.continuous import Continuous, as_levels, normal_log_prob
from mlchain.distributions.outcomes import DEFAULT_SAMPLING, Sampling
from mlchain.distributions.points import Points, feed_forward
from mlchain.precision import product, widened
from mlchain.tracing import has_gaps


class Gaussian(Continuous):
    """y = scale * (location + y @ links + noise + hidden @ factors), with standard normal noise.

    `location` is `[B, L]`, `scale [L]`, `links [L, L]` (with no cycle) and `factors [R, L]`.
    Measuring weights in units of the noise makes a penalty on them ridge's. Every query is exact.

    >>> chain = Gaussian(torch.ones(1, 2), torch.ones(2), torch.tensor([[0.0, 2.0], [0.0, 0.0]]))
    >>> chain.condition(torch.tensor([[torch.nan, 8.0]])).mean()
    tensor([[3., 8.]])
    """

    per_row = ("location",)

    def __init__(
        self,
        location: Tensor,
        scale: Tensor,
        links: Tensor | None = None,
        factors: Tensor | None = None,
    ) -> None:
        self.location, self.scale = as_rows(location, "location"), widened(scale)
        self.links, self.factors = (None if t is None else widened(t) for t in (links, factors))
        self.num_labels = self.location.shape[1]
        self.independent = links is None and factors is None
        self.noise_width = self.num_labels + (0 if factors is None else len(factors))

    def _points(self, scale: Tensor) -> Points:
        return Points(self.location * scale, None if self.links is None else self.links * scale)

    def scorer(self) -> Points:
        # Left free, the scale would grow to let the weights dodge their penalty.
        return self._points(self.scale.detach())

    def row_cost(self, count: int) -> int:
        solves = self.known is not None and not self.independent
        return count * self.noise_width + 4 * self.num_labels**2 * solves

    def _root(self) -> Tensor:
        """The float64 matrix that carries the noise to the targets, `[L + R, L]`."""
        root = torch.eye(self.num_labels, device=self.device, dtype=torch.float64)
        root = root if self.factors is None else torch.cat([root, self.factors])
        return feed_forward(root * self.scale, self._points(self.scale).links)

    def covariance(self) -> Tensor:
        """Before any conditioning, `[L, L]` in float64."""
        root = self._root()
        return root.T @ root

    def _cholesky(self, seen: Tensor) -> Tensor:
        """Of the covariance of the cells `seen [B, L]`, with the identity for the others."""
        both = seen[:, :, None] & seen[:, None]
        return torch.linalg.cholesky(self.covariance() * both + torch.diag_embed(~seen))

    def label_log_probs(self, y: Tensor) -> Tensor | None:
        """The terms `[B, L]` of log p(y), if each depends on its own target's weights alone."""
        y = self.as_targets(y)
        gaps = y.isnan()
        if self.factors is not None or (self.links is not None and has_gaps(y)):
            return None
        y = y.nan_to_num(0)
        noise = y / self.scale - self.location
        noise = noise if self.links is None else noise - product(y, self.links)
        return normal_log_prob(noise, self.scale).masked_fill(gaps, 0)

    def _log_prob(self, y: Tensor) -> Tensor:
        if (terms := self.label_log_probs(y)) is not None:
            return terms.sum(-1)
        errors = (y - self._points(self.scale).argmax()).double()
        cholesky = torch.linalg.cholesky(self.covariance())
        result = _normal(errors.nan_to_num(0).T, cholesky).sum(0)
        whole = ~y.isnan().any(1)

        def with_gaps(part: Gaussian, errors: Tensor) -> Tensor:
            seen = ~errors.isnan()
            terms = _normal(errors.where(seen, 0)[..., None], part._cholesky(seen))
            return (terms[..., 0] * seen).sum(-1)

        if has_gaps(y):
            cost = 4 * self.num_labels**2
            result[~whole] = self[~whole].by_rows(with_gaps, cost, errors[~whole])
        return result.to(self.dtype)

    def _gain(self, seen: Tensor) -> Tensor:
        """How far each target moves with each known one, `[B, L, L]`."""
        return torch.cholesky_solve(self.covariance() * seen[..., None], self._cholesky(seen))

    def _moved(self, points: Tensor) -> Tensor:
        """Turn unconditional means or draws `[B, S, L]` into conditional ones."""
        if self.known is None:
            return points
        known, seen = self.known[:, None], ~self.known.isnan()
        if not self.independent:
            points = points + (known - points).nan_to_num(0) @ self._gain(seen).to(self.dtype)
        return known.where(seen[:, None], points)

    def mean(self, sampling: Sampling = DEFAULT_SAMPLING) -> Tensor:
        def moved(part: Gaussian, centre: Tensor) -> Tensor:
            return part._moved(centre[:, None])[:, 0]

        return self.by_rows(moved, self.row_cost(1), self._points(self.scale).argmax())

    def _deviation(self) -> Tensor:
        if self.independent:
            deviation = self.scale.expand_as(self.location)
        else:
            covariance = self.covariance()
            variance = covariance.diagonal().expand_as(self.location)
            if self.known is not None:
                variance = variance - (self._gain(~self.known.isnan()) * covariance).sum(1)
            deviation = variance.clamp(min=0).sqrt().to(self.dtype)
        return deviation if self.known is None else deviation * self.known.isnan()

    def quantiles(self, levels: Sequence[float], sampling: Sampling = DEFAULT_SAMPLING) -> Tensor:
        steps = torch.special.ndtri(torch.tensor(as_levels(levels), dtype=torch.float64))
        deviation = self.by_rows(Gaussian._deviation, self.row_cost(1))
        return self.mean()[:, None] + steps.to(deviation)[:, None] * deviation[:, None]

    def _draws(self, uniform: Tensor) -> Tensor:
        noise = torch.special.ndtri(uniform)
        noise = noise * self.scale if self.independent else noise @ self._root().to(self.dtype)
        return self._moved(self._points(self.scale).argmax()[:, None] + noise)

    def _mode(self, budget: int | None) -> tuple[Tensor, float]:
        return self.mean(), 0.0


def _normal(errors: Tensor, cholesky: Tensor) -> Tensor:
    noise = torch.linalg.solve_triangular(cholesky, errors, upper=False)
    return normal_log_prob(noise, cholesky.diagonal(dim1=-2, dim2=-1)[..., None])
