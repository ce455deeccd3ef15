import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression

from mlchain import InputError
from mlchain.training.datamodule import Rows
from mlchain.training.focus import relevance
from tests.problems import train

RANDOM = np.random.default_rng(0)
WORDS = (RANDOM.random((600, 300)) < 0.15).astype(np.float32)
Y = np.where(RANDOM.random((600, 3)) < 0.02, 1 - WORDS[:, :3], WORDS[:, :3])


def scales(x, y):
    strength = np.abs(np.corrcoef(x.T, y.T)[: x.shape[1], x.shape[1] :])
    return (strength / np.sqrt((strength**2).mean(0)) / 3).clip(1e-3)


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_relevance_is_the_correlation_over_weighted_rows(form):
    repeats = RANDOM.integers(1, 4, 600)
    found = relevance(Rows(form(WORDS), torch.tensor(Y), torch.tensor(repeats).float()), 1.0)
    assert_allclose(found, scales(WORDS.repeat(repeats, 0), Y.repeat(repeats, 0)), atol=1e-4)


def test_it_is_logistic_regression_on_rescaled_features():
    # The chain's first label is the last column.
    found = train(WORDS, Y, l2=2.0, focus=1, model_options={"order": [2, 0, 1]})
    x = WORDS * scales(WORDS, Y)[:, 2]
    expected = LogisticRegression(C=0.5, tol=1e-8).fit(x, Y[:, 2]).predict_proba(x)[:, 1]
    assert_allclose(found.predict_proba(WORDS)[:, 2], expected, atol=3e-3)


@pytest.mark.parametrize("model", ["br", "pcc"])
def test_validation_turns_it_on_where_single_words_decide_unless_l2_is_fixed(model):
    default, plain = (train(WORDS[:150], Y[:150], model=model, focus=f) for f in (None, 0))
    errors = [np.square(p.predict_proba(WORDS[150:]) - Y[150:]).mean() for p in (default, plain)]
    assert default.chosen["focus"] == 1
    assert errors[0] < 0.7 * errors[1]
    assert "focus" not in train(WORDS[:150], Y[:150], model=model, l2=1).chosen


def test_other_models_refuse_it():
    with pytest.raises(InputError, match="focus is for"):
        train(WORDS, Y, model="lp", focus=1)
