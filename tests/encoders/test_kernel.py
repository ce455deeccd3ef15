import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

import mlchain
from mlchain import InputError
from mlchain.encoders import Kernel
from tests.problems import train

PROFILES = {
    "rbf": lambda d: np.exp(-(d**2)),
    "laplace": lambda d: np.exp(-d),
    "matern": lambda d: (1 + 3**0.5 * d) * np.exp(-(3**0.5) * d),
}
X = np.random.default_rng(0).normal(size=(300, 2))
RINGS = np.column_stack([np.hypot(*X.T) < 1.2, X[:, 0] * X[:, 1] > 0]).astype(float)


@settings(max_examples=25)
@given(st.integers(0, 999), st.sampled_from(list(PROFILES)), st.booleans(), st.booleans())
def test_inner_products_are_the_centred_kernel(seed, kind, sparse, unit_rows):
    random = np.random.default_rng(seed)
    x = random.normal(size=(20, 60)) * (random.random((20, 60)) < (0.06 if sparse else 1))
    rows = torch.tensor(x).float()
    encoder = Kernel(60, **Kernel.prepare(rows, kind, 0.8, unit_rows=unit_rows))
    features = encoder(rows.to_sparse() if sparse else rows).double().numpy()
    x = x / np.linalg.norm(x, axis=1, keepdims=True).clip(1e-12) if unit_rows else x
    distances, centring = cdist(x, x), np.eye(20) - 1 / 20
    kernel = centring @ PROFILES[kind](distances / np.sqrt((distances**2).mean()) / 0.8) @ centring
    assert_allclose(features @ features.T, kernel * 200 / np.trace(kernel), atol=0.02)


@pytest.mark.parametrize("landmarks", [40, 2048])
def test_it_learns_curves_and_predicts_the_same_saved_sparse_or_alone(landmarks, tmp_path, device):
    predictor = train(
        X[:200], RINGS[:200], encoder="kernel", encoder_options={"landmarks": landmarks}
    )
    assert predictor.model.encoder.out_features == predictor.model.width == min(landmarks, 200)
    assert (predictor.predict(X[200:]) != RINGS[200:]).mean() < 0.08
    mlchain.save(predictor, tmp_path / "model")
    loaded, expected = mlchain.load(tmp_path / "model", device), predictor.predict_proba(X)
    assert_allclose(loaded.predict_proba(csr_array(X)), expected, atol=1e-4)
    assert_allclose(loaded.predict_proba(X[7:8]), expected[7:8], atol=1e-4)
    assert loaded.predict(X[:0]).shape == (0, 2)


def test_rows_that_are_all_alike_give_the_label_rates():
    found = train(np.ones((300, 2)), RINGS, model="br", encoder="kernel", l2=1)
    assert_allclose(found.predict_proba(np.ones((1, 2)))[0], RINGS.mean(0), atol=0.01)


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"encoder_options": {"kind": "rfb"}}, "Did you mean rbf"),
        ({"encoder_options": {"width": 0}}, "encoder.width"),
        ({"encoder_options": {"landmarks": 10**6}}, "encoder.landmarks"),
        ({"model": "extra_trees"}, "encoder=linear"),
        ({"focus": 1}, "encoder=linear"),
    ],
)
def test_refusals(choices, message):
    with pytest.raises(InputError, match=message):
        train(X, RINGS, encoder="kernel", **choices)
