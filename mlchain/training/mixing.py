"""The weights of a mixture, from its members' answers on rows that they have not seen."""

from typing import Any

import torch
from torch import Tensor

from mlchain.distributions import Sampling
from mlchain.heads.ensemble import calibrated

SHARPNESS = (1.0, 1.2, 1.5, 1.8, 2.2, 2.7)
_PARTICLES = 32
_ROUNDS, _STEPS = 3, 300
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
    spread, at some cost to the mean, which is the default prediction.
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
        squares = torch.einsum("ibl,jbl,b->ij", means, means, share)
        errors = torch.stack([share @ own.norm(dim=2).mean(1) for own in draws])
        apart = errors.new_empty(count, count)
        for i, j in torch.triu_indices(count, count).T.tolist():
            pairs = _PARTICLES * (_PARTICLES - (i == j))
            apart[i, j] = apart[j, i] = share @ torch.cdist(draws[i], draws[j]).sum((1, 2)) / pairs
        weights = torch.full_like(errors, 1 / count)
        for turn in range(_ROUNDS):
            weights = _without_light(weights) if turn == _ROUNDS - 1 else weights
            for _ in range(_STEPS):  # exponentiated gradient descent
                error = (weights @ squares @ weights).clamp(min=1e-30).sqrt()
                loss = weights @ (errors - apart @ weights / 2) + error
                slope = errors - apart @ weights + squares @ weights / error
                weights = (weights.log() - slope / loss).softmax(0)
        return weights, [1.0] * count, float(loss)


Rule = Likelihood | EnergyScore


def _without_light(weights: Tensor) -> Tensor:
    kept = weights * (weights >= min(_LEAST_WEIGHT, float(weights.max())))
    return kept / kept.sum()
