"""Labels that share a few directions."""

import torch
from torch import Tensor, nn

from mlchain.distributions import Factorized
from mlchain.errors import check_count
from mlchain.heads.base import Head, prior_logits
from mlchain.linear import Features, Linear


class LabelEmbedding(Head):
    """P(y_i = 1 | x) = sigmoid((x @ U) . e_i + b_i), with `rank` numbers in each embedding e_i.

    `embeddings` is `[rank, L]`. The l2 penalty on both factors is the trace norm of their product,
    so the rank in use can be lower than `rank`.

    >>> LabelEmbedding(in_features=5, num_labels=30, rank=2)(torch.randn(2, 5))
    Factorized(rows=2, labels=30)
    """

    def __init__(self, in_features: int, num_labels: int, rank: int = 32) -> None:
        super().__init__()
        check_count("rank", rank)
        rank = min(rank, num_labels, in_features)
        self.project = Linear(in_features, rank)
        self.project.bias.requires_grad_(False)  # the labels' own biases cover it
        self.embeddings = nn.Parameter(nn.init.orthogonal_(torch.empty(rank, num_labels)))
        self.bias = nn.Parameter(torch.zeros(num_labels))

    @torch.no_grad()
    def initialise(self, y: Tensor) -> None:
        self.project.weight.zero_()
        self.bias.copy_(prior_logits(y))

    def forward(self, x: Features) -> Factorized:
        return Factorized(torch.addmm(self.bias, self.project(x), self.embeddings))
