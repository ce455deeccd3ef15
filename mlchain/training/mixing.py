"""The weights of a mixture, from its members' answers on rows that they have not seen."""

from typing import Any

import torch
from torch import Tensor

from mlchain.distributions import Sampling
from mlchain.heads.ensemble import calibrated

SHARPNESS = (1.0, 1.2, 1.5, 1.8, 2.2)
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
    """Weighs densities by E|Y - y| - E|Y - Y'| / 2, which is quadratic in the weights."""

    name = "energy score"
    empty = 1.0

    def record(self, dist: Any, y: Tensor, member: int) -> Tensor:
        """Errors `[B, S, L]` of draws, with 0 for a target that is not observed."""
        sampling = Sampling(_PARTICLES, seed=member)
        draws = dist.by_rows(lambda part: part.particles(sampling), dist.row_cost(_PARTICLES))
        return (draws - y[:, None]).nan_to_num(0)

    def weigh(self, records: list[Tensor], share: Tensor) -> tuple[Tensor, list[float], float]:
        count = len(records)
        errors = torch.stack([share @ own.norm(dim=2).mean(1).double() for own in records])
        apart = errors.new_empty(count, count)
        for i, j in torch.triu_indices(count, count).T.tolist():
            pairs = _PARTICLES * (_PARTICLES - (i == j))
            distances = torch.cdist(records[i], records[j]).sum((1, 2)).double() / pairs
            apart[i, j] = apart[j, i] = share @ distances
        weights, rate = torch.full_like(errors, 1 / count), 2 / apart.max().clamp(min=1e-9)
        for turn in range(_ROUNDS):
            weights = _without_light(weights) if turn == _ROUNDS - 1 else weights
            for _ in range(10 * _STEPS):  # exponentiated gradient descent
                weights = (weights.log() - rate * (errors - apart @ weights)).softmax(0)
        return weights, [1.0] * count, float(weights @ (errors - apart @ weights / 2))


def _without_light(weights: Tensor) -> Tensor:
    kept = weights * (weights >= min(_LEAST_WEIGHT, float(weights.max())))
    return kept / kept.sum()
