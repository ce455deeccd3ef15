"""What a careful PyTorch user would write: the feature product once, then a step a label."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from mlchain.encoders import MLP
from mlchain.heads import BinaryRelevance
from mlchain.linear import Features

MLP_FORWARD = "a forward pass of BR on 512 hidden units"


def greedy(logits: Tensor, weights: Tensor) -> Tensor:
    y = logits.T.clone(memory_format=torch.contiguous_format)
    for label in range(len(weights)):
        y[label] = torch.addmv(y[label], y[:label].T, weights[:label, label]) > 0
    return y.T


def marginals(logits: Tensor, weights: Tensor, samples: int) -> Tensor:
    y = logits.new_empty(len(weights), len(logits), samples)
    for label in range(len(weights)):
        earlier = (weights[:label, label] @ y[:label].flatten(1)).view_as(y[label])
        y[label] = torch.rand_like(earlier) < (earlier + logits[:, label, None]).sigmoid()
    return y.mean(-1).T


def beam(logits: Tensor, weights: Tensor, width: int) -> Tensor:
    y, score = logits.new_zeros(len(logits), 1, 0), logits.new_zeros(len(logits), 1)
    for label in range(len(weights)):
        kept = score.shape[1]
        logit = logits[:, label, None] + y @ weights[:label, label]
        children = torch.cat([score + logsigmoid(-logit), score + logsigmoid(logit)], 1)
        score, chosen = children.topk(min(width, 2 * kept))
        parents = y.gather(1, (chosen % kept)[..., None].expand(-1, -1, label))
        y = torch.cat([parents, (chosen >= kept)[..., None].to(y.dtype)], -1)
    return y[:, 0]


def mlp_forward(features: int, labels: int, device: torch.device) -> Callable[[Features], Tensor]:
    """The yardstick for what decoding costs: a small network's probabilities."""
    network = torch.nn.Sequential(MLP(features, 512), BinaryRelevance(512, labels))
    network.to(device).eval().requires_grad_(False)
    return lambda x: network(x).marginals()


def graphed(call: Callable[[], Tensor], device: torch.device) -> Callable[[], Tensor]:
    """On a GPU, `call` as a CUDA graph, which takes Python's overhead out of it."""
    if device.type != "cuda":
        return call
    call()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output = call()

    def replay() -> Tensor:
        graph.replay()
        return output

    return replay
