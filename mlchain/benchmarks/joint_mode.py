"""The exact joint mode, from features to labels, against scikit-learn's greedy chain."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.multioutput import ClassifierChain

from mlchain import decoders
from mlchain.benchmarks.harness import Job
from mlchain.benchmarks.setup import Setup
from mlchain.data.table import Dataset, Matrix
from mlchain.data.targets import binary
from mlchain.predictor import Predictor

TARGETS = {"yeast": 5, "enron": 15, "bibtex": 25}


def scikit_learn_chain(training: Dataset) -> ClassifierChain:
    y = binary(training.targets).astype(int)
    y[0, y.sum(0) == 0] = 1  # it cannot fit a label that never occurs
    with warnings.catch_warnings(action="ignore"):
        return ClassifierChain(LogisticRegression()).fit(training.features.values, y)


def is_exact(predictor: Predictor, x: Matrix, ours: np.ndarray, theirs: Any) -> bool:
    """Every row is proven optimal, and at least as likely as the peer's and a beam's answer."""
    dist: Any = predictor.distribution(x)
    found = dist.log_prob(torch.from_numpy(ours))
    rivals = (decoders.Beam(4)(dist), torch.as_tensor(theirs))
    proven = bool((decoders.JointMode().search(dist).gap == 0).all())
    return proven and all(bool((found >= dist.log_prob(y) - 1e-3).all()) for y in rivals)


def jobs(setup: Setup) -> Iterator[Job]:
    for name in setup.among(*TARGETS):
        predictor, peer = (
            setup.predictor(name, model="pcc"),
            scikit_learn_chain(setup.data(name)[0]),
        )
        for rows in setup.sizes(16_384):
            x = setup.inputs(name, rows)
            yield Job(
                f"exact joint mode, {name}, {rows:,} rows",
                partial(predictor.predict, x, "joint_mode"),
                partial(is_exact, predictor, x),
                "scikit-learn's greedy chain",
                partial(peer.predict, x),
                TARGETS[name] if rows == 16_384 else None,
            )
