"""The exact normaliser of a fully linked CRF, against batched enumeration."""

from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor

from mlchain.benchmarks.harness import Job
from mlchain.benchmarks.setup import Setup
from mlchain.distributions import Graph, Pairwise
from mlchain.distributions.outcomes import all_label_sets

LABELS = 18


def enumerated(unary: Tensor, pairs: Tensor, sets: Tensor) -> Tensor:
    shared = (sets @ pairs * sets).sum(1)
    return torch.cat([torch.addmm(shared, rows, sets.T).logsumexp(1) for rows in unary.split(16)])


def halved(unary: Tensor, weights: Tensor, graph: Graph) -> Tensor:
    return Pairwise(unary, weights, graph).log_normaliser()


def jobs(setup: Setup) -> Iterator[Job]:
    generator, graph = torch.Generator().manual_seed(0), Graph(LABELS)
    pairs = torch.randn(LABELS, LABELS, generator=generator).triu(1).to(setup.device)
    for rows in setup.sizes(1024):
        unary = torch.randn(rows, LABELS, generator=generator).to(setup.device)
        yield Job(
            f"exact CRF normaliser, {LABELS} labels, {rows:,} rows",
            partial(halved, unary, pairs[tuple(graph.edges.T)], graph),
            partial(torch.allclose, atol=1e-4),
            "batched enumeration",
            partial(enumerated, unary, pairs, all_label_sets(LABELS, unary)),
            100 if rows == 1024 else None,
        )
