"""The weights of a mixture, from its members' answers on rows that they have not seen."""

from typing import Any

import torch
from torch import Tensor

from mlchain.distributions import Sampling
from mlchain.heads.ensemble import calibrated

SHARPNESS = (1.0, 1.2, 1.5, 1.8, 2.2, 2.7)
_PARTICLES, _RESAMPLES = 32, 64
_ROUNDS, _STEPS = 3, 300
_EXTRAPOLATION_ERROR = 0.3  # in deviations of a target
_LEAST_WEIGHT = 0.03  # a lighter member is not worth its time in every prediction


class Likelihood:
    """Weighs models of labels by the mixture's log loss, and finds each one's sharpness."""

    name = "log loss"

    def __init__(self, empty: float) -> None:
        self.empty = empty

    def record(self, dist: Any, y: Tensor, member: int) -> Tensor:
        """What `weigh` needs to know of one member's answer: its first dimension is the row."""
        return torch.stack([calibrated(dist, s, self.empty).log_prob(y) for s in SHARPNESS], 1)

    def weigh(self, records: list[Tensor], share: Tensor) -> tuple[Tensor, list[float], float]:
        """The members' weights, their sharpness, and the loss over rows that count by `share`."""
        table, count = torch.stack(records).double().clamp(min=-1e4), len(records)
        choice, weights = [0] * count, torch.full((count,), 1 / count).double()
        for turn in range(_ROUNDS):
            for member in range(count):
                terms = table[range(count), :, choice] + weights.log()[:, None]
                others = terms.index_fill(0, torch.tensor(member), -torch.inf).logsumexp(0)
                mixed = torch.logaddexp(others[:, None], table[member] + weights[member].log())
                choice[member] = int((share @ mixed).argmax())
            terms = table[range(count), :, choice].T
            weights = _without_light(weights) if turn == _ROUNDS - 1 else weights
            for _ in range(_STEPS):  # expectation maximisation
                weights = share @ (terms + weights.log()).softmax(1)
        loss = -share @ (terms + weights.log()).logsumexp(1)
        return weights, [SHARPNESS[position] for position in choice], float(loss)


class EnergyScore:
    """Weighs densities by E|Y - y| - E|Y - Y'| / 2, plus the root mean square error of the mean.

    Both are convex in the weights. The energy score alone favours the members with the best
    spread, at some cost to the mean, which is the default prediction. The weights are the
    mean of the best ones over resamples of the rows, so that a few outliers cannot decide them.
    """

    name = "energy score plus error"
    empty = 1.0

    def record(self, dist: Any, y: Tensor, member: int) -> Tensor:
        """Errors `[B, 1 + S, L]` of the mean and of draws, with 0 for an unobserved target."""
        sampling = Sampling(_PARTICLES, seed=member)
        draws = dist.by_rows(lambda part: part.particles(sampling), dist.row_cost(_PARTICLES))
        return (torch.cat([dist.mean()[:, None], draws], 1) - y[:, None]).nan_to_num(0)

    def weigh(self, records: list[Tensor], share: Tensor) -> tuple[Tensor, list[float], float]:
        count, draws = len(records), [record[:, 1:].double() for record in records]
        means = torch.stack([record[:, 0] for record in records]).double()
        shares = _resampled(share)
        squares = torch.einsum("rb,bij->rij", shares, torch.einsum("ibl,jbl->bij", means, means))
        errors = shares @ torch.stack([own.norm(dim=2).mean(1) for own in draws], 1)
        apart = torch.empty_like(squares)
        for i, j in torch.triu_indices(count, count).T.tolist():
            pairs = _PARTICLES * (_PARTICLES - (i == j))
            distances = torch.cdist(draws[i], draws[j]).sum((1, 2)) / pairs
            apart[:, i, j] = apart[:, j, i] = shares @ distances

        def score(weights: Tensor) -> tuple[Tensor, Tensor]:
            """Each resample's loss `[R, 1]` and its slope `[R, M]`."""
            spread, overlap = ((table @ weights[..., None])[..., 0] for table in (apart, squares))
            error = (weights * overlap).sum(1, keepdim=True).clamp(min=1e-30).sqrt()
            loss = (weights * (errors - spread / 2)).sum(1, keepdim=True) + error
            return loss, errors - spread + overlap / error

        each = torch.full_like(errors, 1 / count)
        for _ in range(_ROUNDS * _STEPS):  # exponentiated gradient descent
            loss, slope = score(each)
            each = (each.log() - slope / loss).softmax(1)
        weights = _without_light(each.mean(0))
        return weights, [1.0] * count, float(score(weights.expand_as(each))[0][0])

    def far_weights(self, records: list[Tensor], share: Tensor) -> Tensor:
        """The weights for rows beyond the training range, on which held-out rows are silent.

        There, each member is taken to make a further error of its own. That counts against
        relying on one of them, the more so the smaller their known errors are.
        """
        generator, shifted = torch.Generator().manual_seed(0), []
        for record in records:
            shift = _EXTRAPOLATION_ERROR * torch.randn(record[:, :1].shape, generator=generator)
            shifted.append(torch.cat([record + shift, record - shift]))
        return self.weigh(shifted, share.repeat(2) / 2)[0]


Rule = Likelihood | EnergyScore


def with_trend(far: Tensor, near: Tensor, local: Tensor) -> Tensor:
    """`far` weights in which the members that can follow a trend keep their `near` share."""
    own, wanted = far[local].sum(), near[local].sum()
    return far if own <= wanted else torch.where(local, far * wanted / own, near)


def _resampled(share: Tensor) -> Tensor:
    """`share` itself, then that of random halves of the rows, drawn with replacement: `[R, B]`."""
    rate = share.new_full((_RESAMPLES, len(share)), 0.5)
    counts = torch.poisson(rate, torch.Generator().manual_seed(0))
    shares = torch.cat([share[None], counts * share])
    totals = shares.sum(1, keepdim=True)
    return (shares / totals)[totals[:, 0] > 0]


def _without_light(weights: Tensor) -> Tensor:
    kept = weights * (weights >= min(_LEAST_WEIGHT, float(weights.max())))
    return kept / kept.sum()
