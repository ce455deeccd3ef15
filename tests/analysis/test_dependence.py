import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit

from mlchain import InputError
from mlchain.analysis import label_dependence
from tests.problems import train


def fitted_dependence(x, y):
    """Residuals come from a model that was trained on the other half of the rows."""
    half = len(y) // 2
    expected = train(x[:half], y[:half], model="br", l2=1.0).predict_proba(x[half:])
    return label_dependence(y[half:], expected, x[half:])


def test_labels_that_share_a_logistic_model_are_only_marginally_dependent():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (2000, 1))
    found = fitted_dependence(x, (rng.random((2000, 2)) < expit(5 * x)).astype(float))
    assert found.marginally_dependent[0, 1]
    assert found.marginal.values[0, 1] > 0.5
    assert not found.conditionally_dependent.any()


def test_labels_that_agree_or_differ_by_a_feature_are_only_conditionally_dependent():
    x, first = np.random.default_rng(0).integers(2, size=(2, 2000, 1))
    found = fitted_dependence(x.astype(float), np.hstack([first, first ^ x]).astype(float))
    assert not found.marginally_dependent.any()
    assert found.conditionally_dependent[0, 1]
    assert found.varying.values[0, 1] == pytest.approx(1, abs=0.02)
    assert abs(found.conditional.values[0, 1]) < 0.1  # the average alone would miss it


@pytest.mark.parametrize("offset", [0, -4])
def test_false_pairs_are_rare_among_common_and_rare_labels(offset):
    alarms = 0
    for seed in range(100):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(200, 4))
        p = expit(x @ rng.normal(size=(4, 8)) + offset)
        alarms += label_dependence(rng.random(p.shape) < p, p, x).conditionally_dependent.any()
    assert alarms <= 10


def test_correlations_with_gaps_constants_and_sparse_features():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 3))
    y = x + rng.normal(size=(300, 3)) + rng.normal(size=(300, 1))
    found = label_dependence(y, x, x)
    assert_allclose(found.marginal.values, np.corrcoef(y.T))
    assert_allclose(found.conditional.values, np.corrcoef((y - x).T))
    assert_allclose(label_dependence(y, x, sparse.csr_array(x)).varying[0], found.varying[0], 1e-3)

    y[::3, 0], y[:, 2] = np.nan, 7
    gaps = label_dependence(y, x, np.ones((300, 1)))
    assert gaps.conditional.values[0, 1] == pytest.approx(0.5, abs=0.1)
    assert not (gaps.marginally_dependent[2] | gaps.conditionally_dependent[2]).any()
    assert not gaps.varying.values.any()
    with pytest.raises(InputError, match="rows, labels"):
        label_dependence(y, x[1:], x)
