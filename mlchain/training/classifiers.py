"""Train binary relevance or a chain over any scikit-learn classifier."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mlchain.adapters.classifiers import _Classifiers
from mlchain.data.arrays import as_table
from mlchain.data.table import Dataset
from mlchain.model import Part
from mlchain.predictor import Predictor
from mlchain.training.defaults import make_recipe
from mlchain.training.fit import fit


def fit_classifiers(
    classifier: Any,
    x: Any,
    y: Any,
    chain: bool = False,
    order: Sequence[int] | None = None,
    seed: int = 0,
) -> Predictor:
    """Fit a copy of `classifier` to each label. In a `chain`, it also sees the earlier labels.

    A classifier without `predict_proba` is calibrated by cross-validation. Every decoder serves
    the predictor, but it cannot be saved: the classifiers are Python objects.

    >>> from sklearn.tree import DecisionTreeClassifier
    >>> x, y = [[0.0], [1.0], [2.0]], [[0, 0], [1, 0], [1, 1]]
    >>> fit_classifiers(DecisionTreeClassifier(), x, y, chain=True).predict(x, "f_measure").tolist()
    [[0, 0], [1, 0], [1, 1]]
    """
    options = {"type": _Classifiers, "classifier": classifier, "chain": chain, "order": order}
    recipe = replace(make_recipe(seed=seed), model=Part.of(options))
    return fit(Dataset(as_table(x), as_table(y)), recipe)
