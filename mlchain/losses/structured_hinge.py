"""The structured SVM's loss."""

import copy
from collections.abc import Callable
from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn import functional

from mlchain.distributions import Distribution
from mlchain.distributions.links_halves import MAX_EXACT_LABELS
from mlchain.distributions.outcomes import EXACT_LABELS
from mlchain.distributions.pairwise import Pairwise
from mlchain.distributions.pairwise_scores import PairwiseScores
from mlchain.errors import InputError
from mlchain.losses.margin import MarginLoss, SetScorer, soft_max
from mlchain.losses.rivals import Rivals, with_worst_rivals
from mlchain.losses.task import CountLoss, TaskLoss
from mlchain.tracing import has_gaps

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

    rounds, passes = 1, 6
    first_l2 = 100.0  # under a light penalty a hinge is all kinks, and L-BFGS stalls on them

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
        scores = self.scorer_of(dist)
        if own := super().caveat(dist):
            return own
        if self._method(scores) != self._by_search:
            return ""
        return "Training is approximate: it finds each row's worst rival set by local search."

    def freeze(self, dist: Distribution, y: Tensor | Rivals) -> Tensor | Rivals:
        """A local search jumps as the scores move, which would stop L-BFGS. So it descends on
        the rivals found so far, and each pass adds to them: a cutting-plane method."""
        scores = self.scorer_of(dist)
        if self._method(scores) != self._by_search:
            return y
        return self._extended(
            scores, y if isinstance(y, Rivals) else Rivals(scores.as_targets(y), [])
        )

    def per_row(self, dist: Distribution, y: Tensor | Rivals) -> Tensor:
        scores = self.scorer_of(dist)
        if isinstance(y, Rivals):
            return self._against(scores, y)
        y = scores.as_targets(y)
        return self._method(scores)(scores, y)

    def per_label(self, dist: Distribution, y: Tensor) -> Tensor | None:
        scores = self.scorer_of(dist)
        if not (self.by_label and isinstance(scores, PairwiseScores) and _unlinked(scores)):
            return None
        return self._label_terms(scores, scores.as_targets(y))

    def _method(self, scores: SetScorer) -> Callable[[Any, Tensor], Tensor]:
        if torch.compiler.is_compiling() and scores.num_labels <= EXACT_LABELS:
            return self._by_enumeration  # a search has no fixed shape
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
        any_size = torch.compiler.is_compiling() or not len(y)
        most = y.shape[1] if any_size else int((y == 1).sum(1).max())

        def top(part: PairwiseScores, y: Tensor) -> Tensor:
            dropped = _best_sums(-part.unary, y == 1, most)
            added = _best_sums(part.unary, y == 0, y.shape[1])
            steps = torch.arange(y.shape[1] + 1, device=y.device, dtype=y.dtype)
            true, labels = (mask.sum(1, keepdim=True).to(y.dtype) for mask in (y == 1, y == y))
            rows, drops = (steps[: most + 1] <= true).nonzero().unbind(1)
            hits = true[rows] - drops[:, None]
            cost = self.margin.from_counts(hits, true[rows], hits + steps, labels[rows])  # type: ignore[attr-defined]
            best = soft_max(added.index_select(0, rows) + cost, self.temperature)
            return soft_max(dropped.index_put((rows, drops), best, True), self.temperature)

        return scores.by_rows(top, (most + 1) * (y.shape[1] + 1), y)

    def _by_enumeration(self, scores: SetScorer, y: Tensor) -> Tensor:
        return self.enumerated(scores, y, self.temperature) - scores.score(_completed(scores, y))

    def _by_search(self, scores: SetScorer, y: Tensor) -> Tensor:
        return self._against(scores, self._extended(scores, Rivals(y, [])))

    def _extended(self, scores: SetScorer, rivals: Rivals) -> Rivals:
        return with_worst_rivals(self, scores, rivals, _completed(scores, rivals.y))

    def _against(self, scores: SetScorer, rivals: Rivals) -> Tensor:
        columns = []
        for cut in rivals.cuts:
            part = scores[cut.rows]
            values = part.score(cut.sets) + cut.costs
            if self.temperature:  # the sets around each rival count too
                values = values + self._ramp(part.flip_gains(cut.sets) + cut.flip_costs).sum(-1)
            columns.append(
                values.new_full((len(scores),), -torch.inf).index_put((cut.rows,), values)
            )
        worst = soft_max(torch.stack(columns, 1), self.temperature)
        return worst - scores.score(rivals.cuts[0].sets)


def _unlinked(scores: PairwiseScores) -> bool:
    return not len(scores.links.weights)


def _best_sums(gains: Tensor, allowed: Tensor, most: int) -> Tensor:
    """The largest sums `[B, most + 1]` of 0 to `most` allowed `gains`, -inf past their number."""
    return functional.pad(gains.where(allowed, -torch.inf).topk(most).values, (1, 0)).cumsum(1)


@torch.no_grad()
def _completed(scores: SetScorer, y: Tensor) -> Tensor:
    return scores.condition(y).argmax() if has_gaps(y) else y
