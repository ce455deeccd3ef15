"""Exact inference on sequences, trees and forests, by dynamic programming a level at a time."""

from collections.abc import Callable

import torch
from torch import Tensor

from mlchain.distributions.graph import Graph, Level
from mlchain.distributions.links import Links
from mlchain.distributions.outcomes import Sampling, SizeMarginals


def _softplus(x: Tensor) -> Tensor:
    """log(1 + e^x) without overflow, for real and complex x."""
    shift = x.detach().real.clamp(min=0)
    return shift + (shift.neg().exp() + (x - shift).exp()).log()


def _sigmoid(x: Tensor) -> Tensor:
    return (x - _softplus(x)).exp()


class ForestLinks(Links):
    """Once the labels below it are summed out, a label's logit is its field plus the weight to
    its parent if that is positive. Maximising in place of summing gives the mode."""

    def __init__(self, graph: Graph, weights: Tensor) -> None:
        super().__init__(graph, weights)
        self.levels = [
            Level(*(part.to(weights.device) for part in level)) for level in graph.levels or []
        ]
        self.sizes = [len(level.labels) for level in self.levels]
        self.order = torch.cat([level.labels for level in self.levels])
        edges = torch.cat([level.edges for level in self.levels])
        padded = torch.cat([weights, weights.new_zeros(1)])  # a root's edge is -1
        self.to_parent = padded[edges].double().split(self.sizes)

    def pull(self, y: Tensor) -> Tensor:
        pull = torch.zeros_like(y).index_add(-1, self.left, y[..., self.right] * self.weights)
        return pull.index_add(-1, self.right, y[..., self.left] * self.weights)

    def _fields(self, unary: Tensor, combine: Callable[[Tensor], Tensor]) -> list[Tensor]:
        wide = unary.to(torch.promote_types(unary.dtype, torch.float64))
        fields = list(wide[..., self.order].split(self.sizes, -1))
        for depth in range(len(fields) - 1, 0, -1):
            message = combine(fields[depth] + self.to_parent[depth]) - combine(fields[depth])
            fields[depth - 1] = fields[depth - 1].index_add(-1, self.levels[depth].parents, message)
        return fields

    def _descend(
        self, fields: list[Tensor], value: Callable[[int, Tensor, Tensor], Tensor]
    ) -> Tensor:
        """`value(depth, logits under a negative parent, parents' values)` from the roots down."""
        values = [value(0, fields[0], torch.zeros_like(fields[0]))]
        for depth in range(1, len(fields)):
            values.append(value(depth, fields[depth], values[-1][..., self.levels[depth].parents]))
        return torch.cat(values, -1)[..., self.order.argsort()]

    def _marginals(self, fields: list[Tensor]) -> Tensor:
        return self._descend(
            fields,
            lambda depth, field, parent: (
                parent * _sigmoid(field + self.to_parent[depth]) + (1 - parent) * _sigmoid(field)
            ),
        )

    def _decide(self, fields: list[Tensor], noise: Tensor) -> Tensor:
        bars = noise[..., self.order].split(self.sizes, -1)
        return self._descend(
            [field[:, None] for field in fields],
            lambda depth, field, parent: (field + parent * self.to_parent[depth] > bars[depth]).to(
                noise.dtype
            ),
        )

    def log_coupling(self, unary: Tensor) -> Tensor:
        whole = _softplus(torch.cat(self._fields(unary, _softplus), -1)).sum(-1)
        return (whole - _softplus(unary.double()).sum(-1)).to(unary.dtype)

    def marginals(self, unary: Tensor, sampling: Sampling) -> Tensor:
        return self._marginals(self._fields(unary, _softplus)).clamp(0, 1).to(unary.dtype)

    def size_marginals(self, unary: Tensor, sampling: Sampling) -> SizeMarginals:
        """Adding i t to every score gives E[y_i e^(i t |y|)], the Fourier transform of these."""
        count = unary.shape[1]
        if not len(unary):
            return SizeMarginals(unary[..., None], unary[:, 0])
        points = count + 1 | 1  # an odd number misses t = pi, where a factor can be 0
        steps = torch.arange(points // 2 + 1, device=unary.device, dtype=torch.float64)
        fields = self._fields(unary[:, None] - 2j * torch.pi / points * steps[:, None], _softplus)
        log_total = _softplus(torch.cat(fields, -1)).sum(-1)
        transform = (log_total - log_total[:, :1]).exp()
        positive = torch.fft.irfft(self._marginals(fields) * transform[..., None], points, 1)
        empty = log_total[:, 0].real.neg().exp()
        return SizeMarginals(positive[:, 1 : count + 1].mT.clamp(min=0).to(unary), empty.to(unary))

    def draw(self, unary: Tensor, uniform: Tensor) -> Tensor:
        return self._decide(self._fields(unary, _softplus), uniform.logit(1e-30))

    def best(self, unary: Tensor, k: int) -> tuple[Tensor, Tensor]:
        fields, gap = self._fields(unary, torch.relu), unary.new_zeros(len(unary))
        if k == 1:
            return self._decide(fields, unary.new_zeros(1, 1, unary.shape[1])), gap
        # Any prefix can be completed with no further regret, so a beam of k is exact.
        labels = unary.new_zeros(len(unary), 1, unary.shape[1])
        regret = labels[..., 0].double()
        for depth, level in enumerate(self.levels):
            parents = self.levels[max(depth - 1, 0)].labels[level.parents].tolist()
            for place, label in enumerate(level.labels.tolist()):
                pull = labels[..., parents[place]].double() * self.to_parent[depth][place]
                logit = fields[depth][:, place, None] + pull
                options = torch.stack([regret + logit.relu(), regret + (-logit).relu()], -1)
                regret, kept = options.flatten(1).topk(min(k, 2 * regret.shape[1]), largest=False)
                labels = labels.take_along_dim(kept[..., None] // 2, 1)
                labels[..., label] = kept % 2
        return labels, gap
