"""Approximate inference on large graphs with cycles: local search and Gibbs sampling."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from importlib import import_module

import torch
from torch import Tensor

from mlchain.distributions.chain import Chain
from mlchain.distributions.links import Links, equally_likely
from mlchain.distributions.outcomes import Outcomes, Sampling
from mlchain.distributions.walk import bernoulli_log_prob, walk
from mlchain.precision import product

_STARTS = 6
_BURN_IN, _KEPT_SWEEPS = 6, 8
_NORMALISER_SAMPLING = Sampling(128)


@torch.no_grad()
def climb(gains: Callable[[Tensor, Tensor], Tensor], start: Tensor) -> Tensor:
    """From `start [N, L]`, flip each row's best label until no flip helps.

    `gains(rows, labels)` is what each flip of those rows' labels would add, `[len(rows), L]`.
    """
    labels, rows = start.clone(), torch.arange(len(start), device=start.device)
    for _ in range(2 * start.shape[1]):
        gain, flip = gains(rows, labels[rows]).max(1)
        rows, flip = rows[gain > 1e-6], flip[gain > 1e-6]
        if not len(rows):
            break
        labels[rows, flip] = 1 - labels[rows, flip]
    return labels


class ApproximateLinks(Links):
    exact = False

    def cost(self, draws: int = 1) -> int:
        return self.graph.num_labels * max(draws, _NORMALISER_SAMPLING.count // 4)

    @property
    def attractive(self) -> bool:
        """Whether no edge repels, so that a graph cut finds the mode."""
        return bool((self.weights >= 0).all())

    def _total(self, unary: Tensor, labels: Tensor) -> Tensor:
        return bernoulli_log_prob(unary[:, None], labels).sum(-1) + self.score(labels)

    def _peaks(self, unary: Tensor) -> Tensor:
        """Local optima `[B, S, L]`, from the signs of `unary` and from its best labels alone."""
        starts = unary.new_zeros(len(unary), _STARTS, unary.shape[1])
        starts[:, 0] = unary > 0
        starts[:, 1:].scatter_(2, unary.topk(_STARTS - 1).indices[..., None], 1)
        peaks = climb(
            lambda rows, y: (1 - 2 * y) * (unary[rows // _STARTS] + self.pull(y)),
            starts.flatten(0, 1),
        )
        return peaks.view_as(starts)

    def _headroom(self, unary: Tensor, y: Tensor) -> Tensor:
        """A bound `[B]` on what any set scores above `y [B, L]`."""
        signs = 1 - 2 * y
        gains = signs * (unary + self.pull(y))
        free, strength = torch.ones_like(y), self.matrix.abs()
        while True:
            # The most that flipping other free labels can add to each flip's gain.
            support = (product(free, strength) + signs * self.pull(free * signs)) / 2
            hopeful = free * (gains + support > 0)
            if hopeful.equal(free):
                return (free * (gains + support / 2).relu()).sum(1)
            free = hopeful

    def best(self, unary: Tensor, k: int) -> tuple[Tensor, Tensor]:
        if self.attractive:
            cut = import_module("mlchain.adapters.graph_cut").best_sets  # it loads SciPy
            mode, headroom = cut(unary, self.matrix), unary.new_zeros(len(unary))
        else:
            peaks = self._peaks(unary)
            top = self._total(unary, peaks).argmax(1)
            mode = peaks.take_along_dim(top[:, None, None], 1)[:, 0]
            headroom = self._headroom(unary, mode)
        if k == 1:
            return mode[:, None], headroom
        # Runners-up come from flipping the labels that are least sure, given the mode's others.
        logits = unary + self.pull(mode)
        nearby = Chain(logits, torch.zeros_like(self.matrix)).beam_sets(max(4 * k, 16))
        scores, places = self._total(unary, nearby).topk(k)
        ceiling = self._total(unary, mode[:, None])[:, 0] + headroom
        return nearby.take_along_dim(places[..., None], 1), (ceiling - scores[:, -1]).relu()

    def _next_sweep(self, unary: Tensor, labels: Tensor) -> Chain:
        """A Gibbs sweep from `labels [B, S, L]` is a chain that sees the old later labels."""
        logits = unary[:, None] + product(labels, self.matrix.tril())
        return Chain(logits.flatten(0, 1), self.matrix)

    @torch.no_grad()
    def _sweeps(self, unary: Tensor, noise: Iterator[Tensor]) -> Iterator[Tensor]:
        """The states `[B, S, L]` after each `[B or 1, S, L]` of uniform `noise` but the first."""
        peaks = self._peaks(unary)
        # Sweeps cross between peaks slowly, so share the chains out by the peaks' own mass.
        repeats = (peaks[:, None] == peaks[:, :, None]).all(-1).sum(-1)
        mass = (self._total(unary, peaks) - repeats.log()).softmax(1).cumsum(1)
        picks = (next(noise)[..., :1] > mass[:, None, :-1]).sum(-1)
        labels = peaks.take_along_dim(picks[..., None], 1)
        for uniform in noise:
            bars = uniform.logit(1e-30).expand_as(labels).flatten(0, 1)[:, None]
            labels = walk(self._next_sweep(unary, labels).tree, bars)[0].reshape(labels.shape)
            yield labels

    def sample(self, unary: Tensor, count: int) -> Tensor:
        shape = (len(unary), count, unary.shape[1])
        noise = (unary.new_empty(shape).uniform_() for _ in range(4 * _BURN_IN))
        return deque(self._sweeps(unary, noise), maxlen=1)[0]

    def outcomes(self, unary: Tensor, sampling: Sampling) -> Outcomes:
        chains, count = math.ceil(sampling.count / _KEPT_SWEEPS), unary.shape[1]
        uniform = Sampling(chains, sampling.seed).uniform(count * (_BURN_IN + _KEPT_SWEEPS), unary)
        states = list(self._sweeps(unary, iter(uniform[None].split(count, -1))))
        return equally_likely(torch.cat(states[-_KEPT_SWEEPS:], 1))

    def marginals(self, unary: Tensor, sampling: Sampling) -> Tensor:
        draws = self.outcomes(unary, sampling).labels
        return (unary[:, None] + self.pull(draws)).sigmoid().mean(1)

    def log_coupling(self, unary: Tensor) -> Tensor:
        """A set's probability is the mean chance that a sweep ends on it (Chib, 1995). That and
        its score give the normaliser, whose gradient is that of the draws' mean score."""
        draws = self.outcomes(unary, _NORMALISER_SAMPLING).labels
        scores = self._total(unary, draws)
        with torch.no_grad():
            top, place = scores.max(1)
            anchor = draws.take_along_dim(place[:, None, None], 1).expand_as(draws)
            chances = self._next_sweep(unary, draws)._log_prob(anchor.flatten(0, 1))
            log_prob = chances.view_as(scores).logsumexp(1) - math.log(draws.shape[1])
        return top - log_prob + (scores - scores.detach()).mean(1)
