"""A full distribution over label sets, with the generic answer to every query."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from mlchain.distributions.base import Distribution
from mlchain.distributions.joint_scores import JointScores, single_flips
from mlchain.distributions.outcomes import (
    DEFAULT_SAMPLING,
    EXACT_LABELS,
    Outcomes,
    Sampling,
    SizeMarginals,
    TopSets,
    all_label_sets,
)
from mlchain.distributions.probabilistic import Probabilistic
from mlchain.distributions.rules import Rules
from mlchain.errors import check_count
from mlchain.tracing import has_gaps

LIKELIHOOD_SAMPLING = Sampling(64)


class Joint(Probabilistic):
    """P(y | x) for every label set.

    A subclass gives `_log_prob`, `sample` and, to pass 12 labels, `_sampled` and `_propose`.
    Everything else then follows by enumeration or sampling; override what structure does better.
    """

    def _log_prob(self, y: Tensor) -> Tensor:
        """log P(y) for fully observed `y [..., B, L]`."""
        raise NotImplementedError

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Independent draws, `[*sample_shape, B, L]`."""
        raise NotImplementedError

    def _sampled(self, sampling: Sampling) -> Outcomes:
        """Weighted label sets that stand in for this distribution."""
        raise NotImplementedError

    def _propose(self, y: Tensor, sampling: Sampling) -> tuple[Tensor, Tensor]:
        """Draws `[S, B, L]` that fill the gaps of `y`, and their log-probabilities `[S, B]`."""
        raise NotImplementedError

    @property
    def enumerable(self) -> bool:
        return self.num_labels <= EXACT_LABELS

    def row_cost(self, sampling: Sampling) -> int:
        return self.num_labels * (2**self.num_labels if self.enumerable else sampling.count)

    def log_prob(self, y: Tensor) -> Tensor:
        """log P(y) for `y [..., B, L]`. Labels that are NaN are summed out.

        That sum is exact for up to 12 gaps in a row, and importance-sampled beyond.
        """
        y = self.as_targets(y)
        if not has_gaps(y):
            return self._log_prob(y)
        flat = y.reshape(-1, self.num_labels)
        gaps = flat.isnan().sum(-1).clamp(max=EXACT_LABELS + 1)
        result = flat.new_zeros(len(flat))
        for count in gaps.unique().tolist():
            rows = (gaps == count).nonzero()[:, 0]
            result[rows] = self[rows % len(self)].by_rows(
                lambda part, known: part.completions(known, LIKELIHOOD_SAMPLING)[1].logsumexp(0),
                self.num_labels
                * (2**count if count <= EXACT_LABELS else LIKELIHOOD_SAMPLING.count),
                flat[rows],
            )
        return result.view(y.shape[:-1])

    def pseudo_log_prob(self, y: Tensor) -> Tensor:
        """The sum `[B]` of log P(y_i | the other observed labels) over the observed labels."""

        def terms(part: Joint, y: Tensor) -> Tensor:
            odds = part.log_prob(single_flips(y)) - part.log_prob(y)
            return -functional.softplus(odds).T.masked_fill(y.isnan(), 0).sum(-1)

        return self.by_rows(terms, self.num_labels * self.row_cost(Sampling(1)), self.as_targets(y))

    def scorer(self) -> Distribution:
        return JointScores(self)

    def completions(self, y: Tensor, sampling: Sampling) -> tuple[Tensor, Tensor]:
        """Ways `[S, B, L]` to fill the gaps of `y`, with log-weights that sum to P(observed)."""
        missing = y.isnan()
        gaps = missing.sum(-1)
        most = int(gaps.max()) if len(y) else 0
        if most > EXACT_LABELS:
            with torch.no_grad():
                filled, log_proposal = self._propose(y, sampling)
            return filled, self._log_prob(filled) - log_proposal - math.log(len(filled))
        patterns = torch.arange(2**most, device=y.device)[:, None]
        bits = patterns[..., None] >> (missing.cumsum(-1) - 1).clamp(min=0) & 1
        filled = torch.where(missing, bits.to(y.dtype), y)
        return filled, self._log_prob(filled).masked_fill(patterns >= 2**gaps, -torch.inf)

    def condition(self, y: Tensor) -> "Joint":
        """The distribution of the labels given those of `y [B, L]` that are not NaN."""
        from mlchain.distributions import conditioned  # it holds a Joint itself

        conditioned.check_possible(self.log_prob(y))
        return conditioned.Conditioned(self, self.as_targets(y))

    def constrain(self, rules: Rules) -> "Joint":
        """The distribution of the label sets that `rules` allow."""
        from mlchain.distributions.constrained import Constrained

        return Constrained(self, rules)

    def top_sets_within(
        self, k: int, budget: int | None, known: Tensor | None, rules: Rules | None
    ) -> TopSets:
        """The likeliest sets that hold `known` and obey `rules`, with no renormalising."""
        from mlchain.distributions.within import top_sets_within

        return top_sets_within(self, k, budget, known, rules)

    def log_prob_table(self) -> Tensor:
        """log P(y) for every label set, `[B, 2^L]`, in the order of `all_label_sets`."""
        sets = self._all_sets()
        return self._log_prob(sets[:, None].expand(-1, len(self), -1)).T

    def _all_sets(self) -> Tensor:
        return all_label_sets(self.num_labels, torch.empty(0, device=self.device, dtype=self.dtype))

    def outcomes(self, sampling: Sampling = DEFAULT_SAMPLING) -> Outcomes:
        """Every label set with its probability or, past 12 labels, a seeded sample of them."""
        if self.enumerable:
            return Outcomes(self._all_sets(), self.log_prob_table().exp())
        return self._sampled(sampling)

    def _marginals(self, sampling: Sampling) -> Tensor:
        return self.outcomes(sampling).marginals()

    def size_marginals(self, sampling: Sampling = DEFAULT_SAMPLING) -> SizeMarginals:
        return self.outcomes(sampling).size_marginals()

    def argmax(self) -> Tensor:
        return self.top_sets(1).labels[:, 0]

    @torch.no_grad()
    def top_sets(self, k: int, budget: int | None = None) -> TopSets:
        """The `k` likeliest label sets. A search looks at no more than `budget` sets a row."""
        check_count("k", k, most=2**20)
        check_count("budget", budget, optional=True)
        return self._top_sets(min(k, 2**self.num_labels), budget)

    def _top_sets(self, k: int, budget: int | None) -> TopSets:
        sampling = Sampling(max(k, budget or DEFAULT_SAMPLING.count))

        def among_outcomes(part: Joint) -> TopSets:
            if part.enumerable:
                log_prob, positions = part.log_prob_table().topk(k)
                return TopSets(part._all_sets()[positions], log_prob, log_prob.new_zeros(len(part)))
            return part.best_of(part.outcomes(sampling).labels, k)

        return self.by_rows(among_outcomes, self.row_cost(sampling))

    def best_of(self, candidates: Tensor, k: int, ceiling: Tensor | None = None) -> TopSets:
        """The `k` likeliest distinct `candidates [B, C, L]`, padded with -inf if too few.

        A set left out has at most the mass that remains, and the log-probability `ceiling [B]`.
        """
        if candidates.shape[1] < k:
            candidates = candidates[:, torch.arange(k) % candidates.shape[1]]
        generator = torch.Generator().manual_seed(0)
        keys = torch.randint(2**40, (self.num_labels,), generator=generator).to(self.device)
        hashes, order = (candidates.long() * keys).sum(-1).sort(stable=True)
        repeated = hashes.diff(prepend=hashes[:, :1] - 1) == 0
        log_prob = self._log_prob(candidates.transpose(0, 1)).T.gather(1, order)
        log_prob = log_prob.masked_fill(repeated, -torch.inf)
        bound = (1 - log_prob.exp().sum(-1)).clamp(min=0).log()
        bound = bound if ceiling is None else bound.minimum(ceiling)
        best, positions = log_prob.topk(k)
        labels = candidates.take_along_dim(order.gather(1, positions)[..., None], 1)
        return TopSets(labels, best, (bound - best[:, -1]).where(bound > best[:, -1], 0))

    def beam(self, width: int) -> Tensor:
        """The best set `[B, L]` of a label-by-label beam search."""
        cost = self.row_cost(DEFAULT_SAMPLING)
        return self.by_rows(lambda part: part.outcomes().beam(width), cost)

    def epsilon_search(self, epsilon: float, budget: int | None = None) -> Tensor:
        """The best set `[B, L]` found by following each prefix that is likelier than `epsilon`."""
        if epsilon == 0:
            return self.top_sets(1, budget).labels[:, 0]
        width, cost = math.ceil(1 / epsilon), self.row_cost(DEFAULT_SAMPLING)
        return self.by_rows(lambda part: part.outcomes().beam(width, epsilon), cost)


def draw_positions(weights: Tensor, sample_shape: Sequence[int]) -> Tensor:
    """Independent draws `[B, n]` from each row of `weights [B, S]`, for `n` in all."""
    count = math.prod(sample_shape)
    if count * len(weights) == 0:
        return torch.zeros(len(weights), count, dtype=torch.long, device=weights.device)
    return torch.multinomial(weights.detach(), count, replacement=True)


def sample_outcomes(outcomes: Outcomes, sample_shape: Sequence[int]) -> Tensor:
    """Independent draws `[*sample_shape, B, L]` from weighted label sets."""
    draws = outcomes.take(draw_positions(outcomes.weights, sample_shape)).transpose(0, 1)
    return draws.reshape(*sample_shape, *draws.shape[1:])
