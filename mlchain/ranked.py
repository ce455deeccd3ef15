"""Each row's top labels, scored and written without a matrix of rows by labels."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch.nn import functional

import mlchain
from mlchain.data.sparse_labels import is_labelled, sparse_binary
from mlchain.data.table import Dataset, Table
from mlchain.data.tensors import to_features
from mlchain.decoders import Decoder, TopK
from mlchain.errors import InputError
from mlchain.heads.label_tree import ClassTree, LabelTree
from mlchain.label_tree.shape import with_implied
from mlchain.label_tree.sparse import as_sparse
from mlchain.predictor import Predictor
from mlchain.tasks import Classes

MANY_LABELS, MANY_CELLS = 2048, 2**27
REPORTED = (1, 3, 5)


def is_ranked(predictor: Predictor, decoder: Decoder) -> bool:
    """Whether the answer is a list of labels a row, in place of a column a label."""
    plain = not (predictor.decisions.rules or predictor.decisions.calibration)
    is_tree = isinstance(predictor.model.head, LabelTree | ClassTree)
    return isinstance(decoder, TopK) and is_tree and plain


def is_too_wide(predictor: Predictor, dataset: Dataset, chosen: list[Decoder] | None) -> bool:
    """Whether a tree is scored without the metrics that need every label of every row."""
    labels = len(predictor.label_names)
    large = labels > MANY_LABELS or len(dataset) * labels > MANY_CELLS
    return large and all(is_ranked(predictor, decoder) for decoder in chosen or [TopK()])


def with_parents(predictor: Predictor, dataset: Dataset) -> Dataset:
    """`dataset` with the labels that a tree's hierarchy implies, as its training rows had them."""
    head = predictor.model.head
    if not isinstance(head, LabelTree) or not len(head.implied):
        return dataset
    y, known = sparse_binary(dataset.targets), head.tree.num_labels
    on = as_sparse(to_features(csr_array(y[:, :known] == 1, dtype=np.float32)))
    full = with_implied(head.tree.parents().cpu(), head.implied, on)
    closed = csr_array((full.values, full.columns, full.offsets), y.shape)
    columns = tuple(replace(c, kind="number", categories=()) for c in dataset.targets.columns)
    values = y + (closed - closed * (y == 1))
    return replace(dataset, targets=replace(dataset.targets, values=values, columns=columns))


def metrics(
    predictor: Predictor, dataset: Dataset, chosen: list[Decoder] | None
) -> dict[str, dict[str, Any]]:
    """Precision, recall and nDCG at 1, 3, 5 and k, for a tree or for `decoder=top_k`."""
    head = predictor.model.head
    usual = [predictor.find_decoder(), *[TopK()] * isinstance(head, LabelTree)]
    k = next((decoder.k for decoder in chosen or usual if isinstance(decoder, TopK)), None)
    if k is None or predictor.decisions.rules or predictor.task.name != "labels":
        return {}
    y = sparse_binary(dataset.targets)
    if not is_labelled(y).any():
        raise InputError(f"{dataset.targets.source} has no labels to score the predictions on.")
    known = len(predictor.label_names)
    ks = sorted({min(place, known) for place in (*REPORTED, k)})
    ranking = torch.from_numpy(predictor.top_labels(dataset.features, ks[-1])[0])
    propensities = None
    if isinstance(head, LabelTree):
        counts = functional.pad(head.counts, (0, y.shape[1] - known))
        propensities = mlchain.metrics.propensities(counts, head.rows)
    cells = y.tocoo()
    places = torch.from_numpy(np.stack(cells.coords)).long()
    truth = torch.sparse_coo_tensor(places, cells.data, y.shape, check_invariants=False).coalesce()
    at_k = mlchain.metrics.at_k_metrics(ks, propensities)
    for metric in at_k.values():
        metric.update(ranking, truth)
    return {TopK.name: at_k}


def columns(predictor: Predictor, x: Table, k: int) -> tuple[dict[str, np.ndarray], ...]:
    """The names, and the probabilities, under a file's columns `label_1` to `label_k`."""
    if isinstance(predictor.task, Classes):
        found = dict(_top_classes(predictor, predictor.task, x, k))
    else:
        labels, probabilities = predictor.top_labels(x, k)
        found = {"label": (np.array(predictor.label_names, object)[labels], probabilities)}
    return tuple(
        {
            f"{name}_{place}": column
            for name, pair in found.items()
            for place, column in enumerate(pair[part].T, 1)
        }
        for part in (0, 1)
    )


def _top_classes(
    predictor: Predictor, task: Classes, x: Table, k: int
) -> Iterator[tuple[str, tuple[np.ndarray, np.ndarray]]]:
    """Each target's name, which takes the place of `label`, with its classes and their chances."""
    dists: list[Any] = [dist for _, dist in predictor.batches(x)]
    for target, name in enumerate(predictor.label_names):
        parts = zip(*(dist.top_classes(k, target) for dist in dists), strict=True)
        probabilities, codes = (torch.cat(part).cpu() for part in parts)
        words = Classes([task.names[target]]).present(codes[..., None])[..., 0]
        yield name, (words, probabilities.numpy())
