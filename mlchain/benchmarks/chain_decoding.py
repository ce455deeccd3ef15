"""A chain's decoders as modules, on features already on the device, against the baseline."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from torch import Tensor

from mlchain import decoders
from mlchain.benchmarks import baseline
from mlchain.benchmarks.harness import Job
from mlchain.benchmarks.setup import Setup
from mlchain.data.arrays import as_table
from mlchain.data.tensors import to_features
from mlchain.distributions import Sampling

SAMPLES = 256
GPU_TARGETS = {
    ("exact joint mode", "bibtex"): 10,
    ("exact joint mode", "enron"): 3,
    ("greedy", "bibtex"): 5,
    ("marginals", "bibtex"): 5,
}


def jobs(setup: Setup) -> Iterator[Job]:
    on_gpu = setup.device.type == "cuda"
    for name in setup.among("yeast", "enron", "bibtex"):
        for rows in setup.sizes(*((1, 256, 65_536) if on_gpu else (1, 256, 4_096))):
            yield from _jobs(setup, name, rows)


def _jobs(setup: Setup, name: str, rows: int) -> Iterator[Job]:
    predictor, device = setup.predictor(name, model="pcc"), setup.device
    head: Any = predictor.model.head.requires_grad_(False)
    x = to_features(predictor.preprocessor.transform(as_table(setup.inputs(name, rows))), device)
    count = len(predictor.label_names)

    def job(title: str, ours: Callable[..., Tensor], theirs: Any, peer: str, check: Any) -> Job:
        target = (
            GPU_TARGETS.get((title, name)) if device.type == "cuda" and rows == 65_536 else None
        )
        if device.type == "cpu" and title == "beam of 8" and count >= 53:
            target = 2
        return Job(
            f"{title}, {name}, {rows:,} rows",
            lambda: ours(head(x)),
            check,
            f"the baseline's {peer}",
            baseline.graphed(lambda: theirs(head.linear(x), head.label_weights), device),
            target,
        )

    def no_less_likely(ours: Tensor, theirs: Tensor) -> bool:
        return bool((head(x).log_prob(ours) >= head(x).log_prob(theirs) - 1e-3).all())

    def same(ours: Tensor, theirs: Tensor) -> bool:
        return float((ours == theirs).all(1).float().mean()) > 0.995  # rounding decides near-ties

    def close(ours: Tensor, theirs: Tensor) -> bool:
        return float((ours - theirs).abs().mean()) < 0.5 / SAMPLES**0.5

    beam, sampled = partial(baseline.beam, width=8), partial(baseline.marginals, samples=SAMPLES)
    yield job("exact joint mode", decoders.JointMode(), beam, "beam of 8", no_less_likely)
    yield job("beam of 8", decoders.Beam(8), beam, "beam of 8", same)
    yield job("greedy", decoders.Greedy(), baseline.greedy, "greedy", same)
    yield job(
        "marginals", lambda dist: dist.marginals(Sampling(SAMPLES)), sampled, "sampler", close
    )

    forward = baseline.mlp_forward(x.shape[1], count, device)
    for decoder in map(
        decoders.named,
        ("joint_mode", "greedy", "beam", "epsilon", "marginal_mode", "f_measure", "ranking"),
    ):
        yield Job(
            f"{decoder.name}, {name}, {rows:,} rows",
            partial(lambda decode: decode(head(x)), decoder),
            lambda ours, theirs: ours.shape == theirs.shape and bool(ours.isfinite().all()),
            baseline.MLP_FORWARD,
            partial(forward, x),
        )
