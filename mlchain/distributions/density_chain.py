"""A chain of real targets whose links are mixtures of normals."""

import math

import torch
from torch import Tensor

from mlchain.distributions.continuous import Continuous, normal_log_prob
from mlchain.distributions.outcomes import DEFAULT_SAMPLING, Sampling
from mlchain.distributions.points import Points
from mlchain.distributions.resampling import resample
from mlchain.precision import product, widened
from mlchain.tracing import has_gaps

LIKELIHOOD_SAMPLING = Sampling(32)
CONDITION_PARTICLES = 4096
MODE_PARTICLES = 64
_MODE_NOISE = 0.3
_CLIMBS = ((4, 2), (1, 4))  # starting points, and steps from each
_STRIDES = (0, 3, 1, 0.4, 0.1)


class DensityChain(Continuous):
    """p(y_j | earlier) = sum over k of softmax(g)_k * Normal(centres_k + scales_k * u_k, scales_k).

    The K shifts u and then the K gates g of target j are `inputs[:, :, j] + y @ links[:, :, j]`.
    `inputs` is `[B, 2K, L]`, `centres` and `scales` `[K, L]`, and `links [L, 2K, L]` is zero
    except from a target to a later one in `order`. See Read and Martino, Neurocomputing 2020.
    """

    per_row = ("inputs",)

    def __init__(
        self,
        inputs: Tensor,
        links: Tensor,
        centres: Tensor,
        scales: Tensor,
        order: Tensor | None = None,
    ) -> None:
        self.inputs, self.links = widened(inputs), widened(links)
        self.centres, self.scales = widened(centres), widened(scales)
        self.components, self.num_labels = scales.shape
        self.order = list(range(self.num_labels)) if order is None else order.tolist()
        self.noise_width = 2 * self.num_labels

    def scorer(self) -> Points:
        """A loss on points trains the first component alone."""
        scale = self.scales[0].detach()
        return Points(self.centres[0] + scale * self.inputs[:, 0], scale * self.links[:, 0])

    def row_cost(self, count: int) -> int:
        count = count if self.known is None else max(count, CONDITION_PARTICLES)
        return count * (self.noise_width + 4 * self.components)

    def _parts(self, y: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For `y [S, B, L]`, each component's noise, gate and gated log density `[K, L, S, B]`."""
        y = y.permute(2, 0, 1).contiguous()
        state = product(self.links.flatten(1).T, y.flatten(1)).view(
            *self.links.shape[1:], *y.shape[1:]
        )
        shifts, gates = (state + self.inputs.permute(1, 2, 0)[:, :, None]).chunk(2)
        scales, centres = self.scales[..., None, None], self.centres[..., None, None]
        noise = torch.addcmul(-centres / scales - shifts, y, 1 / scales)
        peaks = gates + normal_log_prob(torch.zeros_like(scales), scales)
        return noise, gates, torch.addcmul(peaks, noise, noise, value=-0.5)

    def _terms(self, y: Tensor) -> Tensor:
        """Each link's log density at `y [B, L]` or `[S, B, L]`, in that shape."""
        _, gates, parts = self._parts(y if y.ndim == 3 else y[None])
        return (parts.logsumexp(0) - gates.logsumexp(0)).permute(1, 2, 0).reshape(y.shape)

    def label_log_probs(self, y: Tensor) -> Tensor | None:
        """The terms `[B, L]` of log p(y), if every target is observed."""
        y = self.as_targets(y)
        return None if has_gaps(y) else self._terms(y)

    def _log_prob(self, y: Tensor) -> Tensor:
        gaps = y.isnan()
        # Gaps with nothing observed after them integrate to 1. The others need sampling.
        trailing = torch.empty_like(gaps)
        trailing[:, self.order[::-1]] = gaps[:, self.order[::-1]].cumprod(1).bool()
        result = self._terms(y.nan_to_num(0)).masked_fill(trailing, 0).sum(-1)
        inner = (gaps & ~trailing).any(1)
        if inner.any():
            cost = LIKELIHOOD_SAMPLING.count * self.links[0].numel()
            sampled = self[inner].by_rows(DensityChain._integrate, cost, y[inner], trailing[inner])
            result = result.masked_scatter(inner, sampled)
        return result

    def _integrate(self, y: Tensor, trailing: Tensor) -> Tensor:
        uniform = LIKELIHOOD_SAMPLING.uniform(self.noise_width, y)[None]
        filled = self._walk(uniform, y, weigh=False)[0].transpose(0, 1)
        terms = self._terms(filled).masked_fill(trailing, 0)
        log_weights = (terms - terms.detach() * y.isnan()).sum(-1)
        return log_weights.logsumexp(0) - math.log(len(filled))

    @torch.no_grad()
    def _walk(
        self, uniform: Tensor, known: Tensor | None, weigh: bool = True, seek: bool = False
    ) -> tuple[Tensor, Tensor]:
        """Sequential Monte Carlo: particles `[B, S, L]`, and the mean `[B, L]` of each link.

        With `weigh`, particles are resampled by the density of each `known` target. With `seek`
        they stay near their components' peaks, and are resampled by every link's density.
        """
        rows, count, components = len(self), uniform.shape[1], self.components
        # Particles come last, so that each step works on contiguous memory.
        y = self.inputs.new_zeros(self.num_labels, rows, count)
        means = self.inputs.new_empty(rows, self.num_labels)
        for step, target in enumerate(self.order):
            state = product(self.links[:, :, target].T, y.flatten(1)).unflatten(1, (rows, count))
            shifts, gates = state.add_(self.inputs[:, :, target].T[..., None]).chunk(2)
            scales = self.scales[:, target, None, None]
            peaks = shifts.mul_(scales).add_(self.centres[:, target, None, None])
            shares = gates.sub_(gates.amax(0)).exp_()
            shares /= shares.sum(0)
            means[:, target] = (shares * peaks).sum(0).mean(1)
            left, chosen = uniform[..., 2 * step] - shares[0], torch.zeros_like(y[0])
            for component in range(1, components):
                chosen += left > 0
                left -= shares[component]
            picks = chosen.long()
            noise = torch.special.ndtri(uniform[..., 2 * step + 1]) * (_MODE_NOISE if seek else 1)
            y[target] = peaks.gather(0, picks[None])[0].addcmul_(scales.flatten()[picks], noise)
            seen = torch.zeros(rows, 1, dtype=torch.bool, device=y.device)
            if known is not None:
                seen = ~known[:, target, None].isnan()
                y[target] = known[:, target, None].where(seen, y[target])
            if seek or (weigh and known is not None and seen.any()):
                parts = shares.log() + normal_log_prob((y[target] - peaks) / scales, scales)
                log_weights = parts.logsumexp(0).where(seen | seek, 0)
                y = y.gather(2, resample(log_weights, count).expand_as(y))
        return y.permute(1, 2, 0), means

    def particles(self, sampling: Sampling = DEFAULT_SAMPLING) -> Tensor:
        if self.known is not None:
            sampling = Sampling(max(sampling.count, CONDITION_PARTICLES), sampling.seed)
        return self._walk(sampling.uniform(self.noise_width, self.inputs)[None], self.known)[0]

    def _draws(self, uniform: Tensor) -> Tensor:
        if self.known is None:
            return self._walk(uniform, None)[0]
        particles = self.particles()
        return particles.take_along_dim((uniform[..., :1] * particles.shape[1]).long(), 1)

    def _mean(self, sampling: Sampling) -> Tensor:
        if self.known is not None:
            return super()._mean(sampling)
        return self._walk(sampling.uniform(self.noise_width, self.inputs)[None], None)[1]

    def _mode(self, budget: int | None) -> tuple[Tensor, float]:
        sampling = Sampling(budget or MODE_PARTICLES)
        uniform = sampling.uniform(self.noise_width, self.inputs)[None]

        def search(part: DensityChain) -> Tensor:
            points = part._walk(uniform, part.known, seek=True)[0].transpose(0, 1)
            for starts, climbs in _CLIMBS:
                points = part._densest(points, min(starts, len(points)))
                rows = torch.arange(len(part), device=part.device).repeat(len(points))
                points = part[rows]._climb(points.flatten(0, 1), climbs).view(points.shape)
            return points[0]

        cost = max(sampling.count, 4 * self.num_labels) * self.links[0].numel()
        return self.by_rows(search, cost), math.inf

    def _densest(self, candidates: Tensor, count: int) -> Tensor:
        best = self._terms(candidates).sum(-1).topk(count, dim=0).indices
        return candidates.take_along_dim(best[..., None], 0)

    def _climb(self, y: Tensor, steps: int) -> Tensor:
        strides = y.new_tensor(_STRIDES)[:, None, None]
        for _ in range(steps):
            y = self._densest(y + strides * self._uphill(y), 1)[0]
        return y

    def _uphill(self, y: Tensor) -> Tensor:
        """The Gauss-Newton step on log p from `y [B, L]`."""
        noise, logits, parts = self._parts(y[None])
        noise, prior, posterior = (
            part.flatten(0, 2).T for part in (noise, logits.softmax(0), parts.softmax(0))
        )
        shifts, gates = self.links.chunk(2, 1)
        identity = torch.eye(self.num_labels, device=y.device, dtype=y.dtype)
        slopes = (identity[:, None] / self.scales - shifts).flatten(1)  # of the noise, by y
        gradient = (posterior - prior) @ gates.flatten(1).T
        gradient -= (posterior * noise) @ slopes.T
        curvature = (slopes * posterior[:, None]).double() @ slopes.T.double()
        if self.known is not None:
            free = self.known.isnan()
            curvature = curvature.where(free[:, None] & free[..., None], identity)
            gradient *= free
        return torch.linalg.solve_ex(curvature, gradient.double())[0].to(y.dtype).nan_to_num(0)
