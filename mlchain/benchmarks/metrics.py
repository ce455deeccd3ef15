"""One update and compute of our metrics against the stock torchmetrics classes."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from math import isclose

import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics import classification as stock

from mlchain import metrics
from mlchain.benchmarks.harness import Job
from mlchain.benchmarks.setup import Setup


def evaluate(metric: Metric, preds: Tensor, target: Tensor) -> float:
    metric.reset()
    metric.update(preds, target)
    return float(metric.compute())


def jobs(setup: Setup) -> Iterator[Job]:
    for rows, labels in product(setup.sizes(256, 16_384), (14, 159)):
        # No ties, and both kinds of label in every row: there the conventions agree.
        noise = torch.rand(2, rows, labels, generator=torch.Generator().manual_seed(0))
        ranks = noise.argsort(-1).to(setup.device)
        scores, sets, target = ranks[0] / labels, (ranks[0] < 4).long(), (ranks[1] < 4).long()
        f1 = partial(stock.MultilabelF1Score, labels, zero_division=1)
        for ours, peer, preds in (
            (metrics.MicroFBeta(), f1(average="micro"), sets),
            (metrics.MacroFBeta(), f1(average="macro"), sets),
            (metrics.RankLoss(), stock.MultilabelRankingLoss(labels), scores),
            (metrics.AveragePrecision(), stock.MultilabelRankingAveragePrecision(labels), scores),
        ):
            yield Job(
                f"{type(ours).__name__}, {rows:,} rows by {labels} labels",
                partial(evaluate, ours.to(setup.device), preds, target),
                partial(isclose, abs_tol=1e-4),
                "torchmetrics",
                partial(evaluate, peer.to(setup.device), preds, target),
                2,
            )
