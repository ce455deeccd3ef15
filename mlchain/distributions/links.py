"""The weighted edges of a pairwise model, which all rows share, and the questions put to them."""

import torch
from torch import Tensor

from mlchain.distributions.graph import Graph
from mlchain.distributions.outcomes import Outcomes, Sampling, SizeMarginals
from mlchain.precision import product


class Links:
    """`weights [E]` on the edges of `graph`. Each subclass is one method of inference.

    Every query takes the rows' own scores `unary [B, L]`.
    """

    exact = True

    def __init__(self, graph: Graph, weights: Tensor) -> None:
        self.graph, self.weights = graph, weights
        self.left, self.right = graph.edges.to(weights.device).T
        if graph.levels is None:
            half = weights.new_zeros(graph.num_labels, graph.num_labels)
            half = half.index_put((self.left, self.right), weights)
            self.matrix = half + half.T

    def pull(self, y: Tensor) -> Tensor:
        """The summed weights `[..., L]` between each label and the positives of `y [..., L]`."""
        return product(y, self.matrix)

    def score(self, y: Tensor) -> Tensor:
        """The summed weights `[...]` of the edges inside each label set."""
        return (self.pull(y) * y).sum(-1) / 2

    def certain(self) -> Tensor:
        """A unary score so large that no neighbours can outweigh it."""
        strengths = self.weights.detach().abs().repeat(2)
        ends = torch.cat([self.left, self.right])
        return strengths.new_zeros(self.graph.num_labels).index_add(0, ends, strengths) + 1000

    def cost(self, draws: int = 1) -> int:
        """About how many numbers of memory a row needs."""
        return self.graph.num_labels * draws

    def log_coupling(self, unary: Tensor) -> Tensor:
        """log E[exp(score(y))] `[B]`, for independent labels with the logits `unary`.

        This is the log-normaliser less that of independent labels. Unlike the whole, it keeps
        its precision when a huge unary score fixes a label.
        """
        raise NotImplementedError

    def best(self, unary: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """The `k` best sets found `[B, k, L]`, and how far `[B]` another can beat the last."""
        raise NotImplementedError

    def draw(self, unary: Tensor, uniform: Tensor) -> Tensor:
        """Label sets `[B, S, L]` made from the random numbers `uniform [B or 1, S, L]`."""
        raise NotImplementedError

    def sample(self, unary: Tensor, count: int) -> Tensor:
        return self.draw(unary, unary.new_empty(len(unary), count, unary.shape[1]).uniform_())

    def outcomes(self, unary: Tensor, sampling: Sampling) -> Outcomes:
        return equally_likely(self.draw(unary, sampling.uniform(unary.shape[1], unary)[None]))

    def marginals(self, unary: Tensor, sampling: Sampling) -> Tensor:
        raise NotImplementedError

    def size_marginals(self, unary: Tensor, sampling: Sampling) -> SizeMarginals:
        return self.outcomes(unary, sampling).size_marginals()


def equally_likely(labels: Tensor) -> Outcomes:
    return Outcomes(labels, labels.new_full(labels.shape[:2], 1 / labels.shape[1]))
