"""Five stratified folds, against the iterative-stratification package if it is installed."""

from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec

import numpy as np

from mlchain.benchmarks.harness import Job
from mlchain.benchmarks.setup import Setup
from mlchain.data.splits import stratified_folds

FOLDS, LABELS = 5, 100


def peer_folds(y: np.ndarray) -> np.ndarray:
    from iterstrat.ml_stratifiers import IterativeStratification

    return IterativeStratification(y, np.full(FOLDS, 1 / FOLDS), np.random.RandomState(0))


def imbalance(y: np.ndarray, folds: np.ndarray) -> float:
    """The mean gap between a label's frequency in a fold and in all rows."""
    return np.abs([y[folds == fold].mean(0) - y.mean(0) for fold in range(FOLDS)]).mean()


def is_balanced(y: np.ndarray, ours: np.ndarray, theirs: np.ndarray | None) -> bool:
    rival = np.arange(len(y)) % FOLDS if theirs is None else theirs
    return imbalance(y, ours) <= imbalance(y, rival) + 1e-12


def jobs(setup: Setup) -> Iterator[Job]:
    for rows in setup.sizes(100_000, 1_000_000):
        random = np.random.default_rng(0)
        scores = random.normal(size=(rows, 5)) @ random.normal(size=(5, LABELS)) / 2
        y = scores + random.logistic(size=scores.shape) > np.linspace(1, 9, LABELS)
        yield Job(
            f"{FOLDS} stratified folds, {rows:,} rows by {LABELS} labels",
            partial(stratified_folds, y, FOLDS, 0),
            partial(is_balanced, y),
            "iterative-stratification",
            partial(peer_folds, y) if find_spec("iterstrat") else None,
            2 if rows == 100_000 else None,
        )
