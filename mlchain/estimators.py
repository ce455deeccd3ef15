"""The scikit-learn interface, on the command line's training path and defaults."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import torch
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from mlchain import heads
from mlchain.data.arrays import as_table
from mlchain.data.table import Dataset, Table
from mlchain.decoders import Decoder
from mlchain.devices import find_device
from mlchain.errors import InputError
from mlchain.model import Part
from mlchain.registry import find
from mlchain.training.defaults import make_recipe
from mlchain.training.fit import fit
from mlchain.training.recipe import Recipe
from mlchain.training.stages import Stages

Options = dict[str, Any] | None


@dataclass(repr=False, eq=False)
class _Estimator(BaseEstimator):
    """Arguments mirror the command line's keys, and None keeps that default.

    `model`, `encoder`, `loss` and `decoder` name configs, and `*_options` change their settings.
    `encoder` may also be a `torch.nn.Module`, of which a copy is trained.
    """

    _default_model: ClassVar[str]
    _tasks: ClassVar[tuple[str, ...]]

    model: str | None = None
    encoder: str | torch.nn.Module | None = None
    _: KW_ONLY
    loss: str | None = None
    decoder: str | None = None
    l2: float | None = None
    label_l2: float | None = None
    order: list[int] | str | None = None
    standardize: bool | None = None
    validation_fraction: float | None = None
    max_epochs: int | None = None
    model_options: Options = None
    encoder_options: Options = None
    loss_options: Options = None
    decoder_options: Options = None
    optimizer_options: Options = None
    device: str = "cpu"
    random_state: int | np.random.RandomState | None = 0
    verbose: bool = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit on rows `X` and targets `y [rows, targets]`, with NaN where one is unobserved."""
        if y is None:
            raise InputError("This estimator requires y to be passed, but the target y is None.")
        recipe, features, targets = self._recipe(), as_table(X), self._fit_targets(y)
        dataset = Dataset(features, targets, weights=sample_weight)
        predictor = fit(dataset, recipe, Stages(progress=self.verbose))
        self.predictor_ = predictor.to(find_device(self.device))
        self.n_features_in_, self.target_names_ = len(features.columns), np.array(targets.names)
        vars(self).pop("feature_names_in_", None)
        if features.named:
            self.feature_names_in_ = np.array(features.names, object)
        return self

    def predict(self, X: Any, decoder: Decoder | str | None = None) -> np.ndarray:
        """`[rows, targets]`, from a decoder or its name. By default, the one given at `fit`."""
        check_is_fitted(self)
        prediction = self.predictor_.predict(X, decoder)
        return prediction[:, 0] if self._flat else prediction

    def _fit_targets(self, y: Any) -> Table:
        self._flat = not issparse(y) and np.ndim(y := _sized(y)) == 1
        return _as_targets(y)

    def _recipe(self) -> Recipe:
        choices = self.get_params(deep=False)
        encoder, order, seed = (choices.pop(key) for key in ("encoder", "order", "random_state"))
        device, max_epochs = find_device(choices.pop("device")), choices.pop("max_epochs")
        del choices["verbose"]
        trainer = {"accelerator": device.type, "devices": [device.index] if device.index else 1}
        if order is not None:
            order = order if isinstance(order, str) else np.asarray(order).tolist()
            choices["model_options"] = {**(choices["model_options"] or {}), "order": order}
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31)
        is_module = isinstance(encoder, torch.nn.Module)
        recipe = make_recipe(
            **choices | {"model": choices["model"] or self._default_model},
            encoder=None if is_module else encoder,
            seed=int(seed),
            trainer_options=trainer | ({} if max_epochs is None else {"max_epochs": max_epochs}),
        )
        if find(heads, recipe.model.type).task not in self._tasks:
            raise InputError(f"model={choices['model']!r} is not one for {type(self).__name__}.")
        return replace(recipe, encoder=Part("Custom", {"module": encoder})) if is_module else recipe

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "predictor_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.target_tags.multi_output, tags.target_tags.single_output = True, False
        return tags


class MultiLabelClassifier(ClassifierMixin, _Estimator):
    """Multi-label classification, by default with a linear probabilistic classifier chain.

    >>> X, Y = [[0.0], [1.0], [2.0], [3.0]], [[1, 0], [1, 0], [0, 1], [0, 1]]
    >>> MultiLabelClassifier(model="pcc").fit(X, Y).predict([[3.0]], decoder="f_measure").tolist()
    [[0, 1]]
    """

    _default_model, _tasks = "pcc", ("labels", "classes")

    @property
    def classes_(self) -> np.ndarray:
        """The labels' positions, as in scikit-learn's own multi-label classifiers."""
        return np.arange(len(self.target_names_))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each label's true marginal probability, `[rows, labels]`."""
        check_is_fitted(self)
        return self.predictor_.predict_proba(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows in which every observed label is right."""
        check_is_fitted(self)
        task = self.predictor_.task
        truth, found = (task.encode(_as_targets(t)).numpy() for t in (y, self.predict(X)))
        counted = ~np.isnan(truth).all(1) * (
            1 if sample_weight is None else np.array(sample_weight)
        )
        return float(np.average(((truth == found) | np.isnan(truth)).all(1), weights=counted))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label, tags.classifier_tags.multi_class = True, False
        return tags


class MultiTargetRegressor(RegressorMixin, _Estimator):
    """Multi-target regression, by default with a probabilistic regressor chain."""

    _default_model, _tasks = "regressor_chain", ("reals",)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The mean of the targets' R2, each over the rows where it is observed."""
        truth, found = (
            np.asarray(t, float).reshape(len(t), -1).T for t in (_sized(y), self.predict(X))
        )
        weight = np.ones(truth.shape[1]) if sample_weight is None else np.asarray(sample_weight)
        scores = [
            r2_score(true[seen], predicted[seen], sample_weight=weight[seen])
            for true, predicted, seen in zip(truth, found, ~np.isnan(truth), strict=True)
            if seen.any()
        ]
        return float(np.mean(scores))


def _sized(y: Any) -> Any:
    return y if hasattr(y, "__len__") or issparse(y) else np.asarray(y)


def _as_targets(y: Any) -> Table:
    y = _sized(y)
    is_flat = not issparse(y) and not hasattr(y, "to_frame") and np.ndim(y) == 1
    table = as_table(np.asarray(y)[:, None] if is_flat else y)
    if table.named or table.texts:
        return table
    columns = tuple(replace(column, name=f"y{i}") for i, column in enumerate(table.columns))
    return replace(table, columns=columns, source="y")
