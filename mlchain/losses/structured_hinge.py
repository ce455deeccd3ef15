"""The structured SVM's loss."""

import copy
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

from mlchain.distributions import Distribution
from mlchain.distributions.links_approximate import climb
from mlchain.distributions.links_halves import MAX_EXACT_LABELS
from mlchain.distributions.pairwise import Pairwise
from mlchain.distributions.pairwise_scores import PairwiseScores
from mlchain.errors import InputError
from mlchain.losses.margin import MarginLoss, SetScores, soft_max
from mlchain.losses.task import CountLoss, TaskLoss

_SMOOTH_ENUMERATED_LABELS = 10  # L-BFGS evaluates every row hundreds of times


class StructuredHinge(MarginLoss):
    """max over h of (score(h) + margin(y, h)), less score(y).

    `margin` is a task loss, the name of one, or None for the number of wrong labels; on scores
    without pairs that is one SVM a label. Unobserved labels take their best-scoring values.
    L-BFGS descends on a maximum softened by `smoothing`; at 0, training uses Adam.

    Tsochantaridis, Joachims, Hofmann and Altun, JMLR 2005.

    >>> from mlchain.distributions import Scores
    >>> StructuredHinge()(Scores(torch.tensor([[0.5, -2.0]])), torch.tensor([[1, 0]]))
    tensor(0.5000)
    """

    def __init__(
        self,
        margin: TaskLoss | str | None = None,
        smoothing: float = 0.05,
        reduction: Literal["mean", "sum", "none"] = "mean",
    ) -> None:
        super().__init__(margin, reduction)
        if not 0 <= smoothing < torch.inf:
            raise InputError(f"smoothing must be a number of at least 0, not {smoothing}.")
        self.smoothing, self.smooth, self.temperature = smoothing, smoothing > 0, 0.0

    def smoothed(self) -> "StructuredHinge":
        soft = copy.copy(self)
        soft.temperature = self.smoothing
        return soft

    def caveat(self, dist: Distribution) -> str:
        scores = self.set_scores(dist)
        if own := super().caveat(dist):
            return own
        if self._method(scores) != self._by_search:
            return ""
        return "Training is approximate: it finds each row's worst rival set by local search."

    def per_row(self, dist: Distribution, y: Tensor) -> Tensor:
        scores = self.set_scores(dist)
        y = scores.as_targets(y)
        return self._method(scores)(scores, y)

    def per_label(self, dist: Distribution, y: Tensor) -> Tensor | None:
        scores = self.set_scores(dist)
        if not (self.by_label and isinstance(scores, PairwiseScores) and _unlinked(scores)):
            return None
        return self._label_terms(scores, scores.as_targets(y))

    def _method(self, scores: SetScores):  # type: ignore[no-untyped-def]  # noqa: ANN202
        if isinstance(scores, PairwiseScores):
            if self.by_label and _unlinked(scores):
                return lambda scores, y: self._label_terms(scores, y).sum(-1)
            if self.by_label and (scores.links.exact or (scores.exact and not self.temperature)):
                return self._by_inference
            if isinstance(self.margin, CountLoss) and _unlinked(scores):
                return self._by_sorting
        limit = _SMOOTH_ENUMERATED_LABELS if self.temperature else MAX_EXACT_LABELS
        return self._by_enumeration if scores.num_labels <= limit else self._by_search

    def _ramp(self, x: Tensor) -> Tensor:
        if not self.temperature:
            return x.relu()
        return functional.softplus(x.clamp(min=-50 * self.temperature), 1 / self.temperature)

    def _label_terms(self, scores: PairwiseScores, y: Tensor) -> Tensor:
        slack = self.label_costs(y) + scores.unary * (1 - 2 * y).nan_to_num(0)
        return self._ramp(slack) * ~y.isnan()

    def _by_inference(self, scores: PairwiseScores, y: Tensor) -> Tensor:
        unary, links, heat = self.tilted(scores, y), scores.links, self.temperature
        if heat:
            return -heat * Pairwise(unary / heat, links.weights / heat, links.graph).log_prob(y)
        rival = PairwiseScores(unary, links.weights, links.graph).argmax()
        return scores.score(rival) + self.cost(y, rival) - scores.score(_completed(scores, y))

    def _by_sorting(self, scores: PairwiseScores, y: Tensor) -> Tensor:
        """The worst rival drops the lowest-scored positives and adds the highest negatives, so
        only their two numbers are open."""
        most = int((y == 1).sum(1).max()) if len(y) else 0

        def top(part: PairwiseScores, y: Tensor) -> Tensor:
            dropped = _best_sums(-part.unary, y == 1, most)
            added = _best_sums(part.unary, y == 0, y.shape[1])
            steps = torch.arange(y.shape[1] + 1, device=y.device, dtype=y.dtype)
            true, labels = (mask.sum(1).to(y.dtype)[:, None, None] for mask in (y == 1, y == y))
            hits = (true - steps[: most + 1, None]).clamp(min=0)
            cost = self.margin.from_counts(hits, true, hits + steps, labels)  # type: ignore[attr-defined]
            values = dropped[..., None] + added[:, None] + cost
            return soft_max(values.flatten(1), self.temperature)

        return scores.by_rows(top, (most + 1) * (y.shape[1] + 1), y)

    def _by_enumeration(self, scores: SetScores, y: Tensor) -> Tensor:
        return self.enumerated(scores, y, self.temperature) - scores.score(_completed(scores, y))

    def _by_search(self, scores: SetScores, y: Tensor) -> Tensor:
        def worst(part: SetScores, y: Tensor) -> Tensor:
            truth = _completed(part, y)

            def gains(rows: Tensor, rival: Tensor) -> Tensor:
                rows = rows % len(y)
                return part[rows].flip_gains(rival) + self.flip_costs(y[rows], rival)

            starts = torch.cat([truth, torch.zeros_like(truth)])
            with torch.no_grad():
                rivals = climb(gains, starts).view(2, *truth.shape)
            values = part.score(rivals) + self.cost(y, rivals)
            if self.temperature:
                nearby = gains(torch.arange(len(starts), device=y.device), rivals.flatten(0, 1))
                values = values + self._ramp(nearby).sum(-1).view_as(values)
            return values.amax(0) - part.score(truth)

        return scores.by_rows(worst, 2 * self.flip_memory(y.shape[1]), y)


def _unlinked(scores: PairwiseScores) -> bool:
    return not len(scores.links.weights)


def _best_sums(gains: Tensor, allowed: Tensor, most: int) -> Tensor:
    """The largest sums `[B, most + 1]` of 0 to `most` allowed `gains`, -inf past their number."""
    return functional.pad(gains.where(allowed, -torch.inf).topk(most).values, (1, 0)).cumsum(1)


@torch.no_grad()
def _completed(scores: SetScores, y: Tensor) -> Tensor:
    return scores.condition(y).argmax() if y.sum().isnan() else y
