"""The exact joint mode, from features to labels, against scikit-learn's greedy chain."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from sklearn.linear_model import LogisticRegression
from sklearn.multioutput import ClassifierChain

from mlchain import decoders
from mlchain.benchmarks.harness import Job
from mlchain.benchmarks.setup import Setup
from mlchain.data.arrays import as_table
from mlchain.data.table import Dataset, Matrix
from mlchain.data.targets import binary
from mlchain.data.tensors import to_features
from mlchain.linear import Features
from mlchain.predictor import Predictor

CPU_TARGETS = {
    ("yeast", 16_384): 5,
    ("enron", 16_384): 15,
    ("bibtex", 16_384): 25,
    ("enron", 1): 20,
    ("bibtex", 1): 20,
}


def scikit_learn_chain(training: Dataset) -> ClassifierChain:
    y = binary(training.targets).astype(int)
    y[0, y.sum(0) == 0] = 1  # it cannot fit a label that never occurs
    with warnings.catch_warnings(action="ignore"):
        return ClassifierChain(LogisticRegression()).fit(training.features.values, y)


def is_exact(predictor: Predictor, x: Matrix, ours: Any, theirs: Any) -> bool:
    """Every row is proven optimal, and at least as likely as the peer's and a beam's answer."""
    dist: Any = predictor.distribution(x)
    found = dist.log_prob(torch.as_tensor(ours))
    rivals = (decoders.Beam(4)(dist), torch.as_tensor(theirs))
    proven = bool((decoders.JointMode().search(dist).gap == 0).all())
    return proven and all(bool((found >= dist.log_prob(y) - 1e-3).all()) for y in rivals)


def jobs(setup: Setup) -> Iterator[Job]:
    on_gpu, peer_name = setup.device.type == "cuda", "scikit-learn's greedy chain"
    for name in setup.among("yeast", "enron", "bibtex"):
        predictor = setup.predictor(name, model="pcc")
        peer = scikit_learn_chain(setup.data(name)[0])
        for rows in setup.sizes(*((65_536,) if on_gpu else (1, 256, 16_384))):
            x, title = setup.inputs(name, rows), f"exact joint mode, {name}, {rows:,} rows"
            against = (partial(is_exact, predictor, x), peer_name, partial(peer.predict, x))
            target = None if on_gpu else CPU_TARGETS.get((name, rows))
            yield Job(title, partial(predictor.predict, x, "joint_mode"), *against, target)
            if on_gpu:
                features = to_features(predictor.preprocessor.transform(as_table(x)), setup.device)
                ours = partial(_on_device, predictor, features)
                yield Job(
                    f"{title} on the device", ours, *against, 1000 if name == "bibtex" else None
                )


@torch.no_grad()
def _on_device(predictor: Predictor, features: Features) -> torch.Tensor:
    return decoders.JointMode()(predictor.model(features))
