"""Learning from rows as they arrive, and scoring a model while it does."""

import copy
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
import torch
from scipy import sparse

from mlchain.data.table import Dataset
from mlchain.data.target_arrays import flat_codes, sized
from mlchain.errors import InputError
from mlchain.tasks import Classes
from mlchain.training.datamodule import Rows
from mlchain.training.fit import row_weights
from mlchain.training.online import Online
from mlchain.training.plan import descends

WARM_UP_ROWS = 4096


@dataclass
class Stream:
    """What `partial_fit` keeps: the count of rows at the last whole fit, and early batches."""

    fitted_on: int = 0
    kept: list[tuple[Any, Any, np.ndarray]] = field(default_factory=list)
    classes: Any = None
    online: Online | None = None


def partial_fit(estimator: Any, x: Any, y: Any, weight: Any, classes: Any) -> None:
    """Early rows are kept, and fitted anew each time they double. Other batches take steps.

    A few rows cannot settle the scaling, vocabulary and penalty that later ones must live with.
    """
    y, recipe = sized(y), estimator._recipe()
    if not descends(recipe):
        raise InputError("partial_fit needs a model that is fitted by gradient descent.")
    if not hasattr(estimator, "predictor_"):
        estimator._fit(x, y, weight, classes)
        count = estimator._stream.fitted_on
        weights = np.ones(count) if weight is None else np.array(weight)
        kept = [copy.deepcopy((x, y, weights))] if count < WARM_UP_ROWS else []
        estimator._stream = Stream(count, kept, classes)
        return
    stream, predictor = estimator._stream, estimator.predictor_
    decisions = predictor.decisions
    if decisions.calibration or decisions.conformal or predictor.find_decoder().needs_fit:
        raise InputError("partial_fit would void what was fitted on held-out rows. Use fit.")
    dataset = _dataset(estimator, x, y, weight)
    rows, is_new = _rows(estimator, dataset)
    kept = stream.kept and [*stream.kept, copy.deepcopy((x, y, rows.weight.numpy()))]
    count = sum(len(batch[2]) for batch in kept)
    if kept and (is_new or count >= min(2 * stream.fitted_on, WARM_UP_ROWS)):
        whole = list(map(_joined, zip(*kept, strict=True)))
        estimator._fit(*whole[:2], None if (whole[2] == 1).all() else whole[2], stream.classes)
        estimator._stream = Stream(count, kept if count < WARM_UP_ROWS else [], stream.classes)
        return
    if is_new:
        raise InputError(
            "y holds a class that the model lacks. Every class must occur in the rows of `fit`, "
            f"or in the first {WARM_UP_ROWS:,} rows of `partial_fit`."
        )
    if len(rows := rows.labelled()):
        if stream.online is None:
            stream.online = Online(predictor, recipe, rows, stream.fitted_on)
        stream.online.learn(rows)
    stream.kept = kept


def prequential(estimator: Any, batches: Iterable[tuple[Any, Any]]) -> list[dict[str, float]]:
    """Test, then train: score each batch `(X, y)` before `partial_fit` learns from it.

    After each scored batch, it records the metrics over all the `rows` scored so far. An estimator
    that is not fitted yet only learns from the first batch.

    >>> from mlchain import MultiLabelClassifier
    >>> batch = [[0.0], [1.0], [2.0], [3.0]], [[1, 0], [1, 0], [0, 1], [0, 1]]
    >>> last = prequential(MultiLabelClassifier(), [batch] * 3)[-1]
    >>> last["rows"], last["hamming_loss"]
    (8, 0.0)
    """
    history: list[dict[str, float]] = []
    metrics, rows = None, 0
    for batch in batches:
        if not isinstance(batch, tuple | list) or len(batch) != 2:
            raise InputError("Give prequential its batches as pairs: [(X1, y1), (X2, y2), ...].")
        x, y = batch
        if predictor := getattr(estimator, "predictor_", None):
            task, decoder = predictor.task, predictor.find_decoder()
            metrics = metrics or task.metrics(decoder.gives)
            dataset = _dataset(estimator, x, sized(y), None)
            truth = predictor.decisions.with_parents(task.truth(dataset.targets))
            for some, dist in predictor.batches(dataset.features):
                output = task.measured(decoder(dist))
                for metric in metrics.values():
                    metric.update(output, truth[some])
            rows += len(dataset)
            history.append({"rows": rows} | {k: float(m.compute()) for k, m in metrics.items()})
        estimator.partial_fit(x, y)
    return history


def _dataset(estimator: Any, x: Any, y: Any, weight: Any) -> Dataset:
    if x is None:
        raise InputError("partial_fit needs features.")
    if estimator._flat and hasattr(estimator, "classes_"):
        y = flat_codes(y, estimator.classes_)
        if (y == -1).any() and not isinstance(estimator.predictor_.task, Classes):
            raise InputError(f"y holds a value other than {estimator.classes_.tolist()}.")
    features, targets = estimator._rows(x), estimator._truth(y)
    if len(features) != len(targets):
        raise InputError(f"X has {len(features)} rows and y has {len(targets)}. Give the same.")
    if not len(targets):
        raise InputError("The batch has no rows. Leave it out.")
    return Dataset(features, targets, weights=weight)


def _rows(estimator: Any, dataset: Dataset) -> tuple[Rows, bool]:
    """The prepared rows, and whether they hold a class that the model lacks."""
    predictor = estimator.predictor_
    y = predictor.decisions.with_parents(predictor.task.encode(dataset.targets))
    weight = torch.from_numpy(row_weights(dataset))
    is_new = isinstance(predictor.task, Classes) and bool(
        (y >= torch.tensor(list(map(len, predictor.task.names)))).any()
    )
    return Rows(predictor.prepared(dataset.features), y, weight), is_new


def _joined(parts: tuple[Any, ...]) -> Any:
    if any(map(sparse.issparse, parts)):
        return sparse.vstack(list(map(sparse.csr_array, parts)), format="csr")
    if all(hasattr(part, "iloc") for part in parts):
        return sys.modules["pandas"].concat(parts, ignore_index=True)
    if all(isinstance(part, list | tuple) for part in parts):
        return list(chain(*parts))
    return np.concatenate(list(map(sized, parts)))
