"""Independent labels."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from mlchain.distributions.base import as_rows
from mlchain.distributions.chain import Chain
from mlchain.distributions.conditioned import check_possible
from mlchain.distributions.joint import Joint
from mlchain.distributions.outcomes import (
    DEFAULT_SAMPLING,
    Outcomes,
    Sampling,
    SizeMarginals,
    TopSets,
)
from mlchain.distributions.scores import Scores
from mlchain.distributions.walk import bernoulli_log_prob


class Factorized(Joint):
    """Independent labels: P(y_i = 1) = sigmoid(logits[:, i]), with `logits` of shape `[B, L]`.

    >>> Factorized(torch.tensor([[2.0, -1.0]])).argmax()
    tensor([[1., 0.]])
    """

    per_row = ("logits",)

    def __init__(self, logits: Tensor) -> None:
        self.logits = as_rows(logits, "logits")
        self.num_labels = self.logits.shape[1]

    @property
    def scores(self) -> Tensor:
        return self.logits

    def scorer(self) -> Scores:
        return Scores(self.logits)

    def label_log_probs(self, y: Tensor) -> Tensor:
        """The terms `[..., B, L]` of log P(y), with 0 for an unobserved label."""
        if not torch.compiler.is_compiling() and not y.sum().isnan():
            return bernoulli_log_prob(self.logits, y)
        return bernoulli_log_prob(self.logits, y.nan_to_num(0)).masked_fill(y.isnan(), 0)

    def log_prob(self, y: Tensor) -> Tensor:
        return self.label_log_probs(self.as_targets(y)).sum(-1)

    def _log_prob(self, y: Tensor) -> Tensor:
        return bernoulli_log_prob(self.logits, y).sum(-1)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.marginals().detach().expand(*sample_shape, -1, -1).bernoulli()

    def _sampled(self, sampling: Sampling) -> Outcomes:
        labels = sampling.uniform(self.num_labels, self.logits) < self.marginals()[:, None]
        weights = self.logits.new_full(labels.shape[:2], 1 / sampling.count)
        return Outcomes(labels.to(self.dtype), weights)

    def condition(self, y: Tensor) -> "Factorized":
        y = self.as_targets(y)
        check_possible(self.log_prob(y))
        return Factorized(self.logits.where(y.isnan(), (y - 0.5) * torch.inf))

    def marginals(self, sampling: Sampling = DEFAULT_SAMPLING) -> Tensor:
        return self.logits.sigmoid()

    def size_marginals(self, sampling: Sampling = DEFAULT_SAMPLING) -> SizeMarginals:
        """Exact, from the generating function of the size on the roots of unity."""
        p = self.logits.double().sigmoid()
        # Bernstein's inequality leaves less than 1e-15 of the mass above this size.
        mean = float(p.detach().sum(-1).max()) if len(p) else 0
        largest = min(self.num_labels, int(mean + 9 * mean**0.5) + 24)
        points = largest | 1  # an odd number misses -1, where a factor can be 0
        angles = torch.arange(points // 2 + 1, device=p.device, dtype=p.dtype) / points
        roots = torch.exp(-2j * torch.pi * angles)
        factors = 1 + p[..., None] * (roots - 1)
        others = (
            torch.fft.irfft(factors.prod(1, keepdim=True) / factors, points)
            if len(p)
            else p[..., None]
        )
        positive = p[..., None] * others[..., :largest].clamp(min=0)
        empty = functional.softplus(self.logits).sum(-1).neg().exp()
        return SizeMarginals(positive.to(self.dtype), empty)

    def rank_scores(self, size_weights: Tensor, sampling: Sampling = DEFAULT_SAMPLING) -> Tensor:
        # Independent labels rank alike under every weight, and logits do not saturate into ties.
        return self.logits

    def argmax(self) -> Tensor:
        return (self.logits > 0).to(self.dtype)

    def beam(self, width: int) -> Tensor:
        return self.argmax()

    def epsilon_search(self, epsilon: float, budget: int | None = None) -> Tensor:
        return self.argmax()

    def _top_sets(self, k: int, budget: int | None) -> TopSets:
        return self.by_rows(lambda part: part._likeliest_flips(k), k * self.num_labels)

    def _likeliest_flips(self, k: int) -> TopSets:
        # Only the k - 1 least certain labels can differ from the mode; a beam is exact on them.
        labels = self.argmax()[:, None].repeat(1, k, 1)
        if k > 1:
            columns = self.logits.abs().topk(min(k - 1, self.num_labels), largest=False).indices
            no_links = self.logits.new_zeros(columns.shape[1], columns.shape[1])
            flips = Chain(self.logits.gather(1, columns), no_links).beam_sets(k)
            labels.scatter_(2, columns[:, None].expand(-1, k, -1), flips)
        log_prob = self._log_prob(labels.transpose(0, 1)).T
        return TopSets(labels, log_prob, log_prob.new_zeros(len(self)))
