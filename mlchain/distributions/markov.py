"""A chain with a short memory, which dynamic programming solves at any length."""

import torch
from torch import Tensor
from torch.nn import functional

from mlchain.distributions.chain import Chain
from mlchain.distributions.outcomes import (
    DEFAULT_SAMPLING,
    Outcomes,
    Sampling,
    TopSets,
    all_label_sets,
)
from mlchain.distributions.walk import bernoulli_log_prob
from mlchain.errors import check_count
from mlchain.precision import product
from mlchain.tracing import has_gaps

MAX_MEMORY = 10
_RULED_OUT = -1e30  # -inf would make the gradient of a sum over paths NaN


class MarkovChain(Chain):
    """A `Chain` in which a label sees only the `memory` labels before it.

    Other entries of `weights` are ignored. Marginals, top sets and the likelihood of partly
    observed labels are exact for any number of labels, in O(L 2^memory) a row.

    McCallum, Freitag and Pereira, ICML 2000.

    >>> MarkovChain(torch.zeros(1, 500), torch.zeros(500, 500), memory=2).marginals()[0, -1]
    tensor(0.5000)
    """

    def __init__(
        self, logits: Tensor, weights: Tensor, order: Tensor | None = None, memory: int = 1
    ) -> None:
        check_count("memory", memory, most=MAX_MEMORY)
        super().__init__(logits, weights.tril(memory), order)
        self.memory = memory

    def _moves(self) -> Tensor:
        """What each state adds to each logit, `[L, 2^memory]`.

        A state is the latest labels, oldest in the highest bit, with zeros before the first.
        """
        places = torch.arange(self.num_labels, device=self.device)[:, None]
        parents = places + torch.arange(-self.memory, 0, device=self.device)
        band = self.tree.steps[parents.clamp(min=0), places] * (parents >= 0)
        return product(band, all_label_sets(self.memory, band).T)

    def _turns(self, place: int, moves: Tensor) -> Tensor:
        """log P(label | state), `[B, 2^memory, 2]`.

        Read as `[B, 2, 2^memory]`, the same numbers go by forgotten label and next state.
        """
        logits = self.logits[:, place, None] + moves[place]
        return torch.stack([bernoulli_log_prob(logits, bit) for bit in (0, 1)], -1)

    def _start(self, elsewhere: float) -> Tensor:
        return functional.pad(
            self.logits.new_zeros(len(self), 1), (0, 2**self.memory - 1), value=elsewhere
        )

    def marginals(self, sampling: Sampling = DEFAULT_SAMPLING) -> Tensor:
        return self.by_rows(MarkovChain._forward, 2**self.memory + self.num_labels)

    def _forward(self) -> Tensor:
        mass, moves, marginals = self._start(-torch.inf).exp(), self._moves(), []
        for place in range(self.num_labels):
            children = mass[..., None] * self._turns(place, moves).exp()
            marginals.append(children[..., 1].sum(1))
            mass = children.flatten(1).unflatten(1, (2, -1)).sum(1)
        return self.to_columns(torch.stack(marginals, 1).clamp(max=1))

    def _estimate(self, sampling: Sampling) -> tuple[Outcomes, Tensor]:
        return super()._estimate(sampling)[0], self.marginals()

    def log_prob(self, y: Tensor) -> Tensor:
        """log P(y) for `y [..., B, L]`, with any number of NaN labels summed out exactly."""
        y = self.as_targets(y)
        if not has_gaps(y):
            return self._log_prob(y)
        flat = self.to_places(y).reshape(-1, self.num_labels)
        rows = torch.arange(len(flat), device=self.device) % len(self)
        cost = 2**self.memory + self.num_labels
        return self[rows].by_rows(MarkovChain._summed_out, cost, flat).view(y.shape[:-1])

    def _summed_out(self, known: Tensor) -> Tensor:
        contradicts = torch.stack([known == 1, known == 0], -1)
        log_mass, moves = self._start(_RULED_OUT), self._moves()
        for place in range(self.num_labels):
            turns = self._turns(place, moves).masked_fill(contradicts[:, None, place], _RULED_OUT)
            log_mass = (log_mass[..., None] + turns).flatten(1).unflatten(1, (2, -1)).logsumexp(1)
        return log_mass.logsumexp(1)

    def _top_sets(self, k: int, budget: int | None) -> TopSets:
        return self.by_rows(lambda part: part._viterbi(k), k * self.num_labels * 2**self.memory)

    def _viterbi(self, k: int) -> TopSets:
        states, moves, choices = 2**self.memory, self._moves(), []
        best = functional.pad(self._start(-torch.inf)[..., None], (0, k - 1), value=-torch.inf)
        for place in range(self.num_labels):
            children = best[:, :, None] + self._turns(place, moves)[..., None]
            rivals = children.view(len(self), 2, states, k).transpose(1, 2).flatten(2)
            best, choice = rivals.topk(k) if k > 1 else rivals.max(-1, keepdim=True)
            choices.append(choice.flatten(1))
        log_prob, position = best.flatten(1).topk(k)
        bits = []
        for choice in reversed(choices):
            state, chosen = position // k, choice.gather(1, position)
            bits.append(state % 2)
            position = (chosen // k * states + state) // 2 * k + chosen % k
        labels = self.to_columns(torch.stack(bits[::-1], -1).to(self.dtype))
        return TopSets(labels, log_prob, log_prob.new_zeros(len(self)))
