"""Exact inference on any small graph, by splitting the labels in two halves.

The normaliser is a' E b: a and b hold a row's exponentiated scores for each half's label sets, and
E, which all rows share, those of the edges. That is one matrix product for a whole batch.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from mlchain.distributions.base import chunk_size
from mlchain.distributions.graph import Graph
from mlchain.distributions.links import Links
from mlchain.distributions.outcomes import Sampling, SizeMarginals, all_label_sets
from mlchain.fast_ops import wide_product
from mlchain.precision import product
from mlchain.tracing import occurs

MAX_EXACT_LABELS = 20


def _shares_by_logs(first: Tensor, second: Tensor, table: Tensor) -> Tensor:
    return first + (second[:, None] + table).logsumexp(-1)


def _shares(first: Tensor, second: Tensor, table: Tensor) -> tuple[Tensor, Tensor]:
    """For the terms exp(first[b, i] + table[i, j] + second[b, j]): each i's share `[B, I]` of a
    row's sum, and the log of that sum `[B]`."""
    if torch.compiler.is_compiling() and first.dtype != torch.float64:
        shares, log_total = _shares(first.double(), second.double(), table.double())
        return shares.to(first), log_total.to(first)
    limits = torch.finfo(first.dtype)
    floor = math.log(limits.tiny) / 2 + 1  # products stay clear of the slow subnormal numbers
    peaks = table.detach().amax(1)
    lifted = first + peaks
    shifts = [part.detach().amax(1, keepdim=True) for part in (lifted, second)]
    a, b, edges = (
        part.clamp_(min=floor).mul_(1 / math.log(2)).exp2_()  # several times quicker than `exp`
        for part in (lifted.sub_(shifts[0]), second - shifts[1], table - peaks[:, None])
    )
    terms = wide_product(b, edges).mul_(a)
    total = terms.sum(1)
    shares, log_total = terms.div_(total[:, None]), total.log() + (shifts[0] + shifts[1])[:, 0]
    # The floor adds at most e^floor a term. Redo the rows where that could show.
    faint = total < math.exp(floor) * table.numel() / limits.eps
    if not occurs(faint.any(), "Compiled, pair weights must add up to less than about 300."):
        return shares, log_total
    weak = faint.nonzero()[:, 0]
    if first.dtype != torch.float64:
        redone = _shares(first[weak].double(), second[weak].double(), table.double())
    else:
        logs = torch.cat(
            [
                checkpoint(_shares_by_logs, first[rows], second[rows], table, use_reentrant=False)
                for rows in weak.split(max(1, chunk_size(first.device) // table.numel()))
            ]
        )
        redone = logs.softmax(1), logs.logsumexp(1)
    return (
        shares.index_copy(0, weak, redone[0].to(shares)),
        log_total.index_copy(0, weak, redone[1].to(shares)),
    )


def _invert(weights: Tensor, uniform: Tensor) -> Tensor:
    """The positions `[..., S]` that `uniform [..., S]` picks from `weights [..., n]`."""
    cumulative = weights.cumsum(-1)
    return torch.searchsorted(cumulative, uniform.clamp(min=1e-9) * cumulative[..., -1:])


class HalvedLinks(Links):
    def __init__(self, graph: Graph, weights: Tensor) -> None:
        super().__init__(graph, weights)
        self.sizes = [graph.num_labels // 2, graph.num_labels - graph.num_labels // 2]
        self.sets = [all_label_sets(size, weights) for size in self.sizes]

    def cost(self, draws: int = 1) -> int:
        return 4 * len(self.sets[1]) * draws

    def _scores(self, unary: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each half's own scores `[B, I]` and `[B, J]`, and those between them `[I, J]`."""
        cut, own = self.sizes[0], []
        blocks = self.matrix[:cut, :cut], self.matrix[cut:, cut:]
        for logits, sets, block in zip(unary.split(self.sizes, 1), self.sets, blocks, strict=True):
            inner = (product(sets, block) * sets).sum(1) / 2
            sides = functional.logsigmoid(torch.cat([logits, -logits], 1))
            columns = torch.cat([sets, 1 - sets, inner[:, None]], 1)
            own.append(wide_product(functional.pad(sides, (0, 1), value=1), columns))
        between = product(product(self.sets[0], self.matrix[:cut, cut:]), self.sets[1].T)
        return own[0], own[1], between

    def _joined(self, first: Tensor, second: Tensor) -> Tensor:
        return torch.cat([self.sets[0][first], self.sets[1][second]], -1)

    def _from_each_side(self, unary: Tensor) -> list[tuple[Tensor, Tensor, Tensor]]:
        first, second, table = self._scores(unary)
        return [(first, second, table), (second, first, table.T)]

    def log_coupling(self, unary: Tensor) -> Tensor:
        return _shares(*self._scores(unary))[1]

    def marginals(self, unary: Tensor, sampling: Sampling) -> Tensor:
        sides = zip(self._from_each_side(unary), self.sets, strict=True)
        return torch.cat([product(_shares(*side)[0], sets) for side, sets in sides], 1).clamp(max=1)

    def size_marginals(self, unary: Tensor, sampling: Sampling) -> SizeMarginals:
        log_total, count, halves = self.log_coupling(unary), unary.shape[1], []
        for side, (own, other, table) in enumerate(self._from_each_side(unary)):
            sets, other_sizes = self.sets[side], self.sets[1 - side].sum(1)
            cells = sets[..., None] * functional.one_hot(sets.sum(1).long())[:, None]
            half = unary.new_zeros(len(unary), sets.shape[1], count + 1)
            for size in range(self.sizes[1 - side] + 1):
                group = other_sizes == size
                shares, log_part = _shares(own, other[:, group], table[:, group])
                mass = product(shares * (log_part - log_total).exp()[:, None], cells.flatten(1))
                half[..., size : size + cells.shape[2]] += mass.unflatten(1, cells.shape[1:])
            halves.append(half[..., 1:])
        empty = (functional.logsigmoid(-unary).sum(1) - log_total).exp()
        return SizeMarginals(torch.cat(halves, 1), empty)

    def draw(self, unary: Tensor, uniform: Tensor) -> Tensor:
        first, second, table = self._scores(unary)
        chosen = _invert(_shares(first, second, table)[0], uniform[..., 0])
        others = _invert((table[chosen] + second[:, None]).softmax(-1), uniform[..., 1:2])
        return self._joined(chosen, others[..., 0])

    def best(self, unary: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """No set is likelier than its first half, so only the likeliest halves need a look."""
        first, second, table = self._scores(unary)
        shares, log_total = _shares(first, second, table)
        shares, order = shares.sort(descending=True)
        ceilings = (shares + 1e-6).log() + log_total[:, None] + 1e-3
        ceilings = functional.pad(ceilings, (0, 1), value=-torch.inf)
        labels = unary.new_empty(len(unary), k, unary.shape[1])
        rows, width = torch.arange(len(unary), device=unary.device), 2 * k
        while len(rows):
            width, unproven = min(width, len(table)), []
            for some in rows.split(max(1, chunk_size(rows.device) // (width * table.shape[1]))):
                halves = order[some, :width]
                scores = table[halves] + second[some, None]
                scores += first[some].gather(1, halves)[..., None]
                top, places = scores.flatten(1).topk(k)
                chosen = halves.gather(1, places // table.shape[1])
                labels[some] = self._joined(chosen, places % table.shape[1])
                unproven.append(some[top[:, -1] < ceilings[some, width]])
            rows, width = torch.cat(unproven), 4 * width
        return labels, unary.new_zeros(len(unary))
