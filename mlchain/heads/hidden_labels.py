"""Layers of labels, each serving as hidden units for the layers after it."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from mlchain.distributions import Chain
from mlchain.errors import InputError, check_count
from mlchain.heads.base import Head, prior_logits
from mlchain.linear import Features, Linear

MAX_LABELS = 4096
_MAX_PIVOTS = 256


def most_informative_first(y: Tensor) -> Tensor:
    """The label columns, each next the one that explains most of the variance left in all."""
    centred = (y - y.nanmean(0)).nan_to_num(0).double()
    left = centred.T @ centred
    rank = torch.full((len(left),), len(left), device=y.device)
    for turn in range(min(len(left), _MAX_PIVOTS)):
        variance = left.diagonal().clamp(min=1e-9)
        best = (left.square().sum(0) / variance).masked_fill(rank < turn, -1).argmax()
        rank[best] = turn
        left = left - left[best].outer(left[best]) / variance[best]
    return rank.argsort(stable=True)


class HiddenLabels(Head):
    """Each label sees the features, `synthetic` made-up labels, and the layers before its own.

    `layers` lists the label columns of each layer. Given a number instead, `prepare` puts the
    labels that best explain the others first. Labels are independent within a layer, and the
    whole is a chain with exact probabilities.

    A synthetic label is a fixed random threshold on the features and the synthetic labels before
    it, which lets a linear model solve problems such as XOR. `scale` is a feature's typical size.

    Cisse, Al-Shedivat and Bengio (ADIOS), ICML 2016. Read and Hollmen, 2017.

    >>> HiddenLabels(in_features=5, num_labels=3, layers=[[2], [0, 1]])(torch.randn(2, 5))
    Chain(rows=2, labels=3)
    """

    separable = True
    order: Tensor
    mask: Tensor
    cascade: Tensor

    def __init__(
        self,
        in_features: int,
        num_labels: int,
        layers: int | Sequence[Sequence[int]] = 2,
        synthetic: int = 64,
        scale: float = 1.0,
    ) -> None:
        super().__init__()
        check_count("A layered model's number of labels", num_labels, most=MAX_LABELS)
        check_count("synthetic", synthetic, least=0, most=4096)
        if not isinstance(layers, Sequence):
            layers = _split(torch.arange(num_labels), layers)
        nested = all(isinstance(layer, Sequence) for layer in layers)
        if not nested or sorted(chain(*layers)) != list(range(num_labels)):
            raise InputError(
                f"layers must be a number, or lists that together hold each of 0 to "
                f"{num_labels - 1} once, not {layers}."
            )
        depth = torch.tensor([depth for depth, layer in enumerate(layers) for _ in layer])
        self.register_buffer("order", torch.tensor(list(chain(*layers)), dtype=torch.long))
        self.register_buffer("mask", depth[:, None] < depth, persistent=False)
        self.linear = Linear(in_features, num_labels)
        self.label_weights = nn.Parameter(torch.zeros(num_labels, num_labels))
        self.thresholds = None
        if synthetic:
            self.thresholds = Linear(in_features, synthetic).requires_grad_(False)
            self.thresholds.weight.normal_(std=in_features**-0.5 / scale)
            links = torch.randn(synthetic, synthetic).triu(1) * synthetic**-0.5
            self.thresholds.bias.normal_(std=0.5).sub_(links.sum(0) / 2)
            self.register_buffer("cascade", links)
            self.synthetic_weights = nn.Parameter(torch.zeros(synthetic, num_labels))

    @classmethod
    def prepare(cls, x: Features, y: Tensor, **options: Any) -> dict[str, Any]:
        check_count("A layered model's number of labels", y.shape[1], most=MAX_LABELS)
        layers = options.get("layers", 2)
        if not isinstance(layers, Sequence):
            layers = _split(most_informative_first(y), layers)
        values = x if isinstance(x, Tensor) else x.values
        scale = float(values.norm()) / (x.shape[0] * x.shape[1]) ** 0.5
        return {"num_labels": y.shape[1], "scale": scale or 1.0, **options, "layers": layers}

    def initialise(self, y: Tensor) -> None:
        self.linear.make_constant(prior_logits(y[:, self.order]))

    def forward(self, x: Features) -> Chain:
        logits = self.linear(x)
        if self.thresholds is not None:
            with torch.no_grad(), torch.autocast(logits.device.type, enabled=False):
                synthetic = Chain(self.thresholds(x), self.cascade).beam(1)
            logits = logits + (synthetic - 0.5).to(self.cascade.dtype) @ self.synthetic_weights
        return Chain(logits, self.label_weights * self.mask, self.order)


def _split(columns: Tensor, layers: int) -> list[list[int]]:
    check_count("layers", layers)
    return [layer.tolist() for layer in columns.tensor_split(min(layers, len(columns)))]
