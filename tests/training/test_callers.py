"""Estimators among a caller's own torch settings and Python objects."""

from contextlib import contextmanager

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import mlchain
from mlchain import InputError, MultiLabelClassifier, MultiTargetRegressor, decoders

X = np.random.default_rng(0).normal(size=(80, 4))
REALS = X[:, :3] + np.random.default_rng(1).normal(size=(80, 1))
Y = REALS > 0


@contextmanager
def in_float64():
    torch.set_default_dtype(torch.float64)
    try:
        yield
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("mode", [lambda: torch.autocast("cpu"), torch.inference_mode, in_float64])
def test_a_fit_does_not_depend_on_the_callers_mode(mode):
    with mode():
        fitted = MultiLabelClassifier(l2=1.0).fit(X, Y)
    expected = MultiLabelClassifier(l2=1.0).fit(X, Y).predict_proba(X)
    assert_array_equal(fitted.predict_proba(X), expected)


@pytest.mark.parametrize(("kind", "y"), [(MultiLabelClassifier, Y), (MultiTargetRegressor, REALS)])
def test_a_saved_model_predicts_under_a_float64_default(kind, y, tmp_path):
    fitted = kind(l2=1.0).fit(X, y)
    mlchain.save(fitted.predictor_, tmp_path / "model")
    with in_float64():
        prediction = mlchain.load(tmp_path / "model").predict(X)
    assert_allclose(prediction, fitted.predict(X), atol=1e-5)


def test_numpy_settings_and_a_decoder_object_are_fitted_and_saved(tmp_path):
    decoder = decoders.Costs(false_negative=np.array([9, 1, 1]))
    options = {"order": np.array([2, 0, 1]), "hidden": np.int64(0)}
    fitted = MultiLabelClassifier(decoder=decoder, model_options=options)
    fitted.fit(X, torch.tensor(Y, dtype=torch.bfloat16))
    mlchain.save(fitted.predictor_, tmp_path / "model")
    expected = fitted.predict_proba(X) > [0.1, 0.5, 0.5]
    assert_array_equal(mlchain.load(tmp_path / "model").predict(X), expected)
    with pytest.raises(InputError, match="predictor_"):
        mlchain.save(fitted, tmp_path / "other")
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


@pytest.mark.parametrize("tags", [[["a", "b"], ["a"]], [{0, 1}, {2}]])
def test_lists_of_tags_are_refused_with_advice(tags):
    with pytest.raises(InputError, match="MultiLabelBinarizer"):
        MultiLabelClassifier().fit(X[:2], tags)
