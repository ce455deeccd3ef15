"""Binary relevance and chains over scikit-learn classifiers. See `mlchain.fit_classifiers`."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.dummy import DummyClassifier
from torch import Tensor

from mlchain.adapters.matrices import as_matrix
from mlchain.distributions import Factorized, Joint
from mlchain.distributions.base import chunk_size
from mlchain.distributions.queried_chain import QueriedChain
from mlchain.errors import InputError
from mlchain.heads.base import Head
from mlchain.heads.classifier_chain import as_order
from mlchain.linear import Features

_SUREST = 1e-6  # a tree's certainty would rule label sets out
_FOLDS = 5


class _Classifiers(Head):
    """Private, since it holds Python objects: it has no config and cannot be saved."""

    fitted_by_prepare = True

    def __init__(self, in_features: int, fitted: list[Any], order: list[int] | None) -> None:
        super().__init__()
        self.fitted, self.order, self.width = fitted, order, len(fitted)

    @classmethod
    def prepare(  # type: ignore[override]
        cls,
        x: Features,
        y: Tensor,
        weight: Tensor | None,
        classifier: Any,
        chain: bool,
        order: Sequence[int] | None,
    ) -> dict[str, Any]:
        if isinstance(classifier, type) or not (
            hasattr(classifier, "__sklearn_tags__") and is_classifier(classifier)
        ):
            raise InputError(f"Expected a scikit-learn classifier object, not {classifier!r}.")
        if order is not None and not chain:
            raise InputError("Only a chain has an order. Set chain=True.")
        if chain and y.isnan().any():
            raise InputError("A chain of classifiers needs every label observed. Use chain=False.")
        checked = as_order(order, y.shape[1])
        places = list(range(y.shape[1])) if checked is None else checked.tolist()
        matrix, labels = as_matrix(x), y[:, places].cpu().numpy()
        fitted = [
            _fit(classifier, _joined(matrix, labels[:, : place * chain]), labels[:, place])
            for place in range(len(places))
        ]
        return {
            "fitted": fitted,
            "order": places if chain else None,
        }

    def forward(self, x: Features) -> Joint:
        matrix, device = as_matrix(x), (x if isinstance(x, Tensor) else x.values).device
        if self.order is None:
            logits = [_logits(classifier, matrix) for classifier in self.fitted]
            return Factorized(torch.stack(logits, 1).to(device))
        first = _logits(self.fitted[0], matrix).to(device)
        return QueriedChain(
            first, partial(self._conditional, matrix), torch.tensor(self.order, device=device)
        )

    def _conditional(self, matrix: Any, rows: Tensor, prefixes: Tensor) -> Tensor:
        place = prefixes.shape[1]
        stored = matrix.size // max(matrix.shape[0], 1)
        step = max(256, 4 * chunk_size(torch.device("cpu")) // (stored + place))
        parts = [
            _logits(self.fitted[place], _joined(matrix[some.numpy()], bits.float().numpy()))
            for some, bits in zip(rows.cpu().split(step), prefixes.cpu().split(step), strict=True)
        ]
        return torch.cat(parts).to(prefixes)


def _joined(matrix: Any, labels: np.ndarray) -> Any:
    if not labels.shape[1]:
        return matrix
    if sparse.issparse(matrix):
        return sparse.hstack([matrix, sparse.csr_array(labels)], format="csr")
    return np.hstack([matrix, labels])


def _fit(classifier: Any, matrix: Any, label: np.ndarray) -> Any:
    observed = np.flatnonzero(~np.isnan(label))
    values = label[observed].astype(int)
    rarest = np.bincount(values, minlength=2).min()
    has_probabilities = hasattr(classifier, "predict_proba")
    if rarest < (1 if has_probabilities else 2):
        # Nothing to learn from: the label's frequency, with half a row of each value added.
        weights = np.bincount(values, minlength=2) + 0.5
        return DummyClassifier().fit([[0], [0]], [0, 1], weights)
    classifier = clone(classifier)
    unseeded = [
        key
        for key, value in classifier.get_params().items()
        if key.endswith("random_state") and value is None
    ]
    classifier.set_params(**{key: int(torch.randint(2**31, ())) for key in unseeded})
    if not has_probabilities:
        classifier = CalibratedClassifierCV(classifier, cv=min(_FOLDS, rarest), ensemble=False)
    return classifier.fit(matrix[observed], values)


def _logits(classifier: Any, matrix: Any) -> Tensor:
    if not matrix.shape[0]:
        return torch.zeros(0)
    return torch.tensor(classifier.predict_proba(matrix)[:, 1]).double().logit(_SUREST).float()
