"""A full distribution over real targets, with the generic answer to every query."""

import copy
import math
from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor

from mlchain.distributions.base import Distribution
from mlchain.distributions.outcomes import DEFAULT_SAMPLING, Sampling, TopSets
from mlchain.errors import InputError, check_count
from mlchain.tracing import occurs

BAND_SAMPLING = Sampling(4096)
_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


def normal_log_prob(standardised: Tensor, scale: Tensor) -> Tensor:
    return standardised.square() * -0.5 - (scale.log() + _LOG_ROOT_TWO_PI)


def as_levels(levels: Sequence[float]) -> list[float]:
    """Probabilities strictly between 0 and 1."""
    if not len(levels) or not all(hasattr(p, "__float__") and 0 < p < 1 for p in levels):
        raise InputError(f"Levels must lie between 0 and 1, such as 0.05 and 0.95, not {levels}.")
    return [float(level) for level in levels]


def _sort(values: Tensor) -> Tensor:
    if not values.is_cpu:
        return values.sort().values
    values.numpy().sort()  # vectorised, and so many times faster than torch's
    return values


class OverReals(Distribution):
    """What is common to densities and point predictions."""

    task = "reals"

    def check_values(self, y: Tensor) -> None:
        if occurs(y.isinf().any(), "Targets must be finite."):
            raise InputError("Targets must be finite, and NaN where they are not observed.")


class Continuous(OverReals):
    """A density p(y | x).

    A subclass gives `_log_prob`, `_draws` and `_mode`, and overrides what it has in closed form.
    All but `_log_prob` respect `known [B, L]`, which `condition` sets.
    """

    known: Tensor | None = None
    noise_width: int

    def _log_prob(self, y: Tensor) -> Tensor:
        """log p of the cells of `y [B, L]` that are not NaN."""
        raise NotImplementedError

    def _draws(self, uniform: Tensor) -> Tensor:
        """Draws `[B, S, L]`, made from `uniform [B or 1, S, noise_width]`."""
        raise NotImplementedError

    def _mode(self, budget: int | None) -> tuple[Tensor, float]:
        """The densest point found `[B, L]`, and how much denser the true mode's log may be."""
        raise NotImplementedError

    def row_cost(self, count: int) -> int:
        """About how many numbers of memory `count` draws for one row need."""
        return count * self.noise_width

    def __getitem__(self, rows: slice | Tensor) -> Self:
        part = super().__getitem__(rows)
        part.known = None if self.known is None else self.known[rows]
        return part

    def condition(self, y: Tensor) -> Self:
        """The distribution of the targets given those of `y [B, L]` that are not NaN."""
        given = copy.copy(self)
        given.known = self._with_known(self.as_targets(y))
        return given

    def _with_known(self, y: Tensor) -> Tensor:
        return y if self.known is None else y.where(self.known.isnan(), self.known)

    def log_prob(self, y: Tensor) -> Tensor:
        """The log density of `y [..., B, L]`. Targets that are NaN are integrated out."""
        y = self._with_known(self.as_targets(y))
        flat = y.flatten(0, -2)
        rows = self if y.ndim == 2 else self[torch.arange(len(flat), device=y.device) % len(self)]
        with torch.autocast(y.device.type, enabled=False):
            joint = rows._log_prob(flat).view(y.shape[:-1])
            return joint if self.known is None else joint - self._log_prob(self.known)

    @torch.no_grad()
    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Independent draws, `[*sample_shape, B, L]`."""
        count = math.prod(sample_shape)

        def draw(part: Continuous) -> Tensor:
            shape = (len(part), count, self.noise_width)
            uniform = torch.rand(shape, device=self.device, dtype=self.dtype)
            return part._draws(uniform.clamp_(1e-7, 1 - 1e-7))

        draws = self.by_rows(draw, self.row_cost(max(count, 1))).transpose(0, 1)
        return draws.reshape(*sample_shape, len(self), self.num_labels)

    def particles(self, sampling: Sampling = DEFAULT_SAMPLING) -> Tensor:
        """Seeded, equally likely points `[B, S, L]` that stand in for this distribution."""
        return self._draws(sampling.uniform(self.noise_width, getattr(self, self.per_row[0]))[None])

    def mean(self, sampling: Sampling = DEFAULT_SAMPLING) -> Tensor:
        """E[y], `[B, L]`."""
        mean = self.by_rows(lambda part: part._mean(sampling), self.row_cost(sampling.count))
        return self._with_known(mean)

    def _mean(self, sampling: Sampling) -> Tensor:
        return self.particles(sampling).mean(1)

    def median(self, sampling: Sampling = DEFAULT_SAMPLING) -> Tensor:
        return self.quantiles([0.5], sampling)[:, 0]

    def quantiles(self, levels: Sequence[float], sampling: Sampling = DEFAULT_SAMPLING) -> Tensor:
        """Each target's own quantiles, `[B, Q, L]`."""
        at = torch.tensor(as_levels(levels), device=self.device, dtype=self.dtype)
        return self.by_rows(
            lambda part: part._quantiles(at, sampling), self.row_cost(sampling.count)
        )

    def _quantiles(self, levels: Tensor, sampling: Sampling) -> Tensor:
        ordered = _sort(self.particles(sampling).detach().mT.contiguous()).mT
        last = ordered.shape[1] - 1
        place = (levels * (last + 1) - 0.5).clamp(0, last)
        below, above = ordered[:, place.floor().long()], ordered[:, place.ceil().long()]
        return below.lerp(above, place.frac()[:, None])

    def band(self, coverage: float, sampling: Sampling = BAND_SAMPLING) -> Tensor:
        """The corners `[B, 2, L]` of a box that holds all targets at once with this probability."""
        (coverage,) = as_levels([coverage])

        def box(part: Continuous) -> Tensor:
            ordered, order = part.particles(sampling).sort(1)
            count = ordered.shape[1]
            ranks = order.argsort(1)
            depths = ranks.minimum(count - 1 - ranks)
            fixed = ordered[:, :1] == ordered[:, -1:]
            # A particle lies inside the box of any depth up to that of its most extreme target.
            depths = depths.masked_fill(fixed, count // 2).amin(2)
            depth = depths.kthvalue(max(1, int((1 - coverage) * count)), 1).values
            return ordered.take_along_dim(torch.stack([depth, count - 1 - depth], 1)[..., None], 1)

        return self.by_rows(box, self.row_cost(sampling.count))

    @torch.no_grad()
    def top_sets(self, k: int, budget: int | None = None) -> TopSets:
        """The joint mode. A density has no second best, so `k` is 1."""
        check_count("k, for real targets,", k, most=1)
        mode, gap = self._mode(budget)
        log_prob = self.log_prob(mode)
        return TopSets(
            self._with_known(mode)[:, None], log_prob[:, None], torch.full_like(log_prob, gap)
        )

    def argmax(self) -> Tensor:
        return self.top_sets(1).labels[:, 0]
