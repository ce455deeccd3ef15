"""The scikit-learn interface, on the command line's training path and defaults."""

from dataclasses import KW_ONLY, dataclass, fields, replace
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np
import torch
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags, check_consistent_length, check_random_state
from sklearn.utils.validation import check_is_fitted

from mlchain import heads, streams
from mlchain.data.arrays import as_table
from mlchain.data.table import Dataset, Table
from mlchain.data.target_arrays import as_targets, flat_classes, flat_codes, is_flat, sized
from mlchain.data.targets import is_whole, real
from mlchain.decoders import BY_NAME, Decoder
from mlchain.devices import find_device
from mlchain.errors import InputError
from mlchain.model import Part
from mlchain.registry import find
from mlchain.tasks.classes import Classes
from mlchain.training.defaults import make_recipe
from mlchain.training.fit import fit
from mlchain.training.plan import is_auto
from mlchain.training.recipe import Recipe
from mlchain.training.stages import Stages

Options = dict[str, Any] | None


def _plain(value: Any) -> Any:
    """A setting with NumPy's numbers and arrays as Python's, which can be compared and saved."""
    if isinstance(value, dict):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


@cache  # scikit-learn asks for the tags at every prediction
def _is_multiclass(model: str) -> bool:
    try:
        return find(heads, make_recipe(model=model).model.type).task == "classes"
    except InputError:  # no model was named, or `fit` reports it
        return False


@dataclass(repr=False, eq=False)
class _Estimator(BaseEstimator):
    """Arguments mirror the command line's keys, and None keeps that default.

    `model`, `encoder`, `loss` and `decoder` name configs, and `*_options` change their settings.
    `encoder` may also be a `torch.nn.Module`, of which a copy is trained, and `decoder` a
    `Decoder`.
    """

    _default_model: ClassVar[str]
    _tasks: ClassVar[tuple[str, ...]]

    model: str | None = None
    encoder: str | torch.nn.Module | None = None
    _: KW_ONLY
    loss: str | None = None
    decoder: Decoder | str | None = None
    l2: float | None = None
    label_l2: float | None = None
    focus: float | None = None
    order: list[int] | str | None = None
    standardize: bool | None = None
    validation_fraction: float | None = None
    time_ordered: bool | None = None
    self_training: int | None = None
    rules: Options = None
    calibrate: bool | None = None
    conformal: float | None = None
    held_out_fraction: float | None = None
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
        """Fit on rows `X` and targets `y [rows, targets]`, with NaN where one is unobserved.

        With `X=None`, the model learns only how the targets go together.
        """
        return self._fit(X, sized(y), sample_weight, None)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one more batch. `classes` are all the values of a one-dimensional `y`."""
        streams.partial_fit(self, X, y, sample_weight, classes)
        return self

    def _fit(self, X: Any, y: Any, sample_weight: Any, classes: Any) -> Self:
        recipe, targets = self._recipe(), as_targets(y)
        features = Table(np.empty((len(targets), 0)), ()) if X is None else as_table(X)
        dataset = Dataset(features, targets, weights=sample_weight)
        predictor = fit(dataset, recipe, Stages(progress=self.verbose))
        self.predictor_ = predictor.to(find_device(self.device))
        self.n_features_in_, self.target_names_ = len(features.columns), np.array(targets.names)
        self._stream = streams.Stream(len(targets))
        self._flat, self._named_targets = is_flat(y), targets.named
        self.feature_names_in_ = np.array(features.names, object)
        if not features.named:
            del self.feature_names_in_
        return self

    def predict(
        self, X: Any, decoder: Decoder | str | None = None, given: Any = None
    ) -> np.ndarray:
        """`[rows, targets]`, from a decoder or its name. By default, the one given at `fit`.

        `given` holds targets that are known, with NaN for those to predict. `X` may then be None.
        """
        check_is_fitted(self)
        prediction = self.predictor_.predict(self._rows(X), decoder, given)
        return prediction[:, 0] if self._flat else prediction

    def _rows(self, X: Any) -> Table | None:
        if X is None:
            return None
        table = as_table(X)
        by_name = table.named and hasattr(self, "feature_names_in_")
        if not by_name and len(table.columns) != self.n_features_in_:
            raise InputError(
                f"X has {len(table.columns)} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return table

    def _truth(self, y: Any) -> Table:
        """Targets to score on, in the training columns' order."""
        table, names = as_targets(sized(y)), self.target_names_.tolist()
        by_name = table.named and self._named_targets and not self._flat
        if len(table.columns) != len(names) or (by_name and set(table.names) != set(names)):
            raise InputError(f"y must have the {len(names)} columns of training: {names[:5]}.")
        return table.select(list(map(table.names.index, names))) if by_name else table

    def _recipe(self) -> Recipe:
        choices = {key: _plain(value) for key, value in self.get_params(deep=False).items()}
        if type(decoder := choices["decoder"]) in BY_NAME.values():
            settings = {
                field.name: _plain(getattr(decoder, field.name))
                for field in fields(decoder)
                if getattr(decoder, field.name) is not field.default
            }
            choices["decoder"] = decoder.name
            choices["decoder_options"] = settings | (choices["decoder_options"] or {})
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
        if is_auto(recipe):
            recipe.model.arguments["task"] = self._tasks[0]
        elif find(heads, recipe.model.type).task not in self._tasks:
            raise InputError(f"model={choices['model']!r} is not one for {type(self).__name__}.")
        return replace(recipe, encoder=Part("Custom", {"module": encoder})) if is_module else recipe

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "predictor_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.target_tags.multi_output = True
        return tags


class MultiLabelClassifier(ClassifierMixin, _Estimator):
    """Multi-label classification, by default with a linear probabilistic classifier chain.

    `y` is `[rows, labels]` of 0, 1 and NaN. A one-dimensional `y` of any two values makes this an
    ordinary binary classifier.

    >>> X, Y = [[0.0], [1.0], [2.0], [3.0]], [[1, 0], [1, 0], [0, 1], [0, 1]]
    >>> MultiLabelClassifier(model="pcc").fit(X, Y).predict([[3.0]], decoder="f_measure").tolist()
    [[0, 1]]
    """

    _default_model, _tasks = "pcc", ("labels", "classes")

    def _fit(self, X: Any, y: Any, sample_weight: Any, classes: Any) -> Self:
        values, binary = y if classes is None else classes, not _is_multiclass(str(self.model))
        classes = flat_classes(values, binary=binary) if is_flat(y) else None
        codes = y if classes is None else flat_codes(y, classes)
        if classes is not None and (codes == -1).any():
            raise InputError(f"y holds a value that is not among the classes {classes.tolist()}.")
        super()._fit(X, codes, sample_weight, None)
        if isinstance(task := self.predictor_.task, Classes):
            self._values = [np.array(names) for names in task.names]
            if all(is_whole(name) for names in task.names for name in names):
                self._values = [names.astype(int) for names in self._values]
        else:
            self._values = [np.arange(2)] * len(self.target_names_)
        dtype = y.dtype if issparse(y) else np.asarray(y).dtype
        self._dtype = dtype if dtype.kind in "biuf" and classes is None else self._values[0].dtype
        # Each label's values, since scorers would take [0, 1] for one binary label.
        each = list(map(self._typed, self._values))
        self.classes_: Any = each if isinstance(task, Classes) else np.array(each)
        if classes is not None:
            self.classes_ = classes
        return self

    def predict(
        self, X: Any, decoder: Decoder | str | None = None, given: Any = None
    ) -> np.ndarray:
        """Labels like those of `fit`; or scores from `ranking`, or 0, 1 and NaN from `abstain`."""
        prediction = super().predict(X, decoder, given)
        if self.predictor_.find_decoder(decoder).gives != "targets":
            return prediction
        return self.classes_[prediction] if self._flat else self._typed(prediction)

    def predict_proba(self, X: Any, given: Any = None) -> Any:
        """Each label's marginal probability, `[rows, labels]`. After a 1D `y`, `[rows, classes]`.

        A model of several multi-class targets gives a list with one such array for each.
        """
        check_is_fitted(self)
        p = self.predictor_.predict_proba(self._rows(X), given)
        if p.ndim == 2:
            return np.hstack([1 - p, p]) if self._flat else p
        each = [p[:, target, : len(values)] for target, values in enumerate(self._values)]
        if not self._flat:
            return each
        whole = np.zeros((len(p), len(self.classes_)), p.dtype)
        whole[:, self._values[0]] = each[0]  # a class whose rows all weigh 0 was not learned
        return whole

    def _typed(self, values: np.ndarray) -> np.ndarray:
        return values if values.dtype.kind == "U" else values.astype(self._dtype)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows in which every observed label is right."""
        prediction, y = self.predict(X), sized(y)
        if self._flat:
            truth, found = (flat_codes(t, self.classes_).reshape(-1, 1) for t in (y, prediction))
        else:
            encode = self.predictor_.task.encode
            truth = self.predictor_.decisions.with_parents(encode(self._truth(y))).numpy()
            found = encode(as_targets(prediction)).numpy()
        check_consistent_length(truth, found, sample_weight)
        weight = 1 if sample_weight is None else np.asarray(sample_weight)
        right = ((truth == found) | np.isnan(truth)).all(1)
        return float(np.average(right, weights=~np.isnan(truth).all(1) * weight))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = _is_multiclass(str(self.model))
        tags.classifier_tags.multi_label = not tags.classifier_tags.multi_class
        return tags


class MultiTargetRegressor(RegressorMixin, _Estimator):
    """Multi-target regression, by default with a probabilistic regressor chain."""

    _default_model, _tasks = "regressor_chain", ("reals",)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The mean of the targets' R2, each over the rows where it is observed."""
        prediction = self.predict(X)
        truth, found = real(self._truth(y)).T, prediction.reshape(len(prediction), -1).T
        check_consistent_length(truth.T, found.T, sample_weight)
        weight = np.ones(truth.shape[1]) if sample_weight is None else np.asarray(sample_weight)
        scores = [
            r2_score(true[seen], predicted[seen], sample_weight=weight[seen])
            for true, predicted, seen in zip(truth, found, ~np.isnan(truth), strict=True)
            if seen.any()
        ]
        return float(np.mean(scores))
