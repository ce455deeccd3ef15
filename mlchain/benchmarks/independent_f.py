"""Exact F1 decoding of independent labels, against RankSEG's approximation if it is installed."""

from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec

import torch
from torch import Tensor

from mlchain.benchmarks.harness import Job
from mlchain.benchmarks.setup import Setup
from mlchain.decoders import FMeasure
from mlchain.distributions import Factorized


def _rankseg(p: Tensor, screening: bool) -> Tensor:
    from rankseg._rankseg_algo import rankseg_rma

    options = {"output_mode": "multilabel", "pruning_prob": 0, "safe_screening": screening}
    return rankseg_rma(p[:, None], **options)[:, 0]


def _no_worse(dist: Factorized, ours: Tensor, theirs: Tensor | None) -> bool:
    positive, empty = dist[:512].size_marginals()
    true_sizes = torch.arange(1, positive.shape[-1] + 1, device=dist.device)

    def expected_f(y: Tensor) -> Tensor:
        y = y[:512].float()
        gains = (2 * positive / (true_sizes + y.sum(1)[:, None, None])).sum(-1)
        return (gains * y).sum(1).where(y.sum(1) > 0, empty)

    rival = dist.argmax() if theirs is None else theirs
    return bool((expected_f(ours) >= expected_f(rival) - 1e-5).all())


def jobs(setup: Setup) -> Iterator[Job]:
    for name in setup.among("bibtex"):
        for rows in setup.sizes(1, 256, 65_536):
            logits = setup.predictor(name, model="br").distribution(setup.inputs(name, rows)).logits  # type: ignore[attr-defined]
            for screening in False, True:
                yield Job(
                    f"exact F1 of independent labels, {name}, {rows:,} rows",
                    partial(FMeasure(), Factorized(logits)),
                    partial(_no_worse, Factorized(logits)),
                    "RankSEG's RMA" + " with screening" * screening,
                    partial(_rankseg, logits.sigmoid(), screening)
                    if find_spec("rankseg")
                    else None,
                    3,
                )
