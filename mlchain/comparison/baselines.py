"""What a careful scikit-learn user would try first, on the same prepared features."""

import math
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge

from mlchain.comparison.entries import Fit
from mlchain.data.preprocessing import Preprocessor
from mlchain.data.splits import hold_out
from mlchain.data.table import Dataset
from mlchain.tasks import Task

KINDS = ("linear", "extra_trees")
_PENALTIES = (1e4, 1e3, 100.0, 10.0, 1.0, 0.1, 0.01)
_TREES, _FOREST_NUMBERS = 100, 2**27

Predict = Callable[[Any], list[np.ndarray]]
"""For each target, its means `[N]` or its classes' probabilities `[N, C]`."""


@dataclass(frozen=True)
class Baseline:
    kind: str
    task: type[Task]
    time_ordered: bool

    @property
    def name(self) -> str:
        linear = "ridge" if self.task.name == "reals" else "logistic"
        return f"sklearn {linear if self.kind == 'linear' else self.kind}"

    def run(self, training: Dataset, test: Dataset, seed: int) -> Fit:
        start = time.perf_counter()
        task, preprocessor = self.task.fit(training.targets), Preprocessor.fit(training.features)
        x, y = _matrix(preprocessor, training), task.encode(training.targets).numpy()
        weight = np.ones(len(y)) if training.weights is None else training.weights
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # of penalties that are too weak
            predict = (self._linear if self.kind == "linear" else self._forest)(x, y, weight, seed)
        seconds = time.perf_counter() - start

        columns, truth = predict(_matrix(preprocessor, test)), task.truth(test.targets)
        outputs = {"predict": [c if c.ndim == 1 else c.argmax(1) for c in columns]}
        if task.name == "labels":
            outputs["ranking"] = [column[:, 1] for column in columns]
        scores = {}
        for decoder, output in outputs.items():
            values = task.measured(torch.from_numpy(np.column_stack(output)).float())
            metrics = task.metrics("scores" if decoder == "ranking" else "targets")
            scores[decoder] = {key: float(metric(values, truth)) for key, metric in metrics.items()}
        return Fit(scores, seconds)

    def _linear(self, x: Any, y: np.ndarray, weight: np.ndarray, seed: int) -> Predict:
        """One penalty for all targets, weakened for as long as that helps on held-out rows."""

        def fitted(penalty: float, rows: Any) -> Predict:
            model = Ridge(penalty) if real else LogisticRegression(C=1 / penalty, max_iter=200)
            return self._per_target(model, x[rows], y[rows], weight[rows])

        real = self.task.name == "reals"
        kept, held_out = hold_out(y, 0.2, seed, self.time_ordered)
        losses: dict[float, float] = {}
        for penalty in _PENALTIES:
            columns = fitted(penalty, kept)(x[held_out])
            losses[penalty] = sum(map(_summed_loss, columns, y[held_out].T))
            if losses[penalty] > 1.02 * min(losses.values()):
                break
        return fitted(min(losses, key=losses.__getitem__), slice(None))

    def _forest(self, x: Any, y: np.ndarray, weight: np.ndarray, seed: int) -> Predict:
        # Every node holds every target, so large problems get larger leaves.
        leaf = math.ceil(2 * _TREES * y.size / _FOREST_NUMBERS)
        settings = {
            "min_samples_leaf": leaf,
            "random_state": seed,
            "n_jobs": torch.get_num_threads(),
        }
        real = self.task.name == "reals"
        if self.task.name == "classes" or np.isnan(y).any():
            kind = ExtraTreesRegressor if real else ExtraTreesClassifier
            return self._per_target(kind(_TREES, **settings), x, y, weight)
        # On 0/1 targets, squared error splits as Gini impurity does, in half the memory.
        forest = ExtraTreesRegressor(_TREES, max_features=1.0 if real else "sqrt", **settings)
        forest.fit(x, y if y.shape[1] > 1 else y[:, 0], weight)

        def predict(rows: Any) -> list[np.ndarray]:
            means = forest.predict(rows).reshape(-1, y.shape[1]).T
            return list(means if real else np.stack([1 - means, means], -1))

        return predict

    def _per_target(self, model: Any, x: Any, y: np.ndarray, weight: np.ndarray) -> Predict:
        """A copy of `model` for each target, fitted on the rows where that is observed."""
        real, fitted = self.task.name == "reals", []
        for target in y.T:
            rows = np.flatnonzero(~np.isnan(target) & (weight > 0))
            values = np.unique(target[rows])
            if len(values) > 1:
                some = x if len(rows) == len(y) else x[rows]
                fitted.append(clone(model).fit(some, target[rows], sample_weight=weight[rows]))
            else:
                fitted.append(float(values[0]) if len(values) else 0.0)

        def answer(one: Any, rows: Any) -> np.ndarray:
            if real:
                return np.full(rows.shape[0], one) if isinstance(one, float) else one.predict(rows)
            if isinstance(one, float):
                one = DummyClassifier().fit([[0]], [int(one)])
            probabilities = np.zeros((rows.shape[0], max(2, int(one.classes_.max()) + 1)))
            probabilities[:, one.classes_.astype(int)] = one.predict_proba(rows)
            return probabilities

        return lambda rows: [answer(one, rows) for one in fitted]


def _summed_loss(column: np.ndarray, y: np.ndarray) -> float:
    if column.ndim == 1:
        return float(np.nansum((column - y) ** 2))
    of_truth = (column * (y[:, None] == np.arange(column.shape[1]))).sum(1)
    return float(-np.log(of_truth[of_truth > 0]).sum())  # no penalty can help an unseen class


def _matrix(preprocessor: Preprocessor, dataset: Dataset) -> Any:
    x = preprocessor.transform(dataset.features)
    if isinstance(x, np.ndarray):
        return x
    return csr_array((x.data, x.indices.astype(np.int32), x.indptr.astype(np.int32)), x.shape)
