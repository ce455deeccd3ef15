import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

from mlchain.training.copies import without_copies
from mlchain.training.datamodule import Rows
from tests.problems import train


@pytest.mark.parametrize("stored", [np.asarray, csr_array])
def test_copies_merge_unless_their_features_have_other_targets_too(stored):
    x = np.random.default_rng(0).normal(size=(3, 37)).astype(np.float32)[[0, 1, 1, 2, 0, 1, 2]]
    y = torch.tensor([5, 1, 1, torch.nan, 5, 2, torch.nan])[:, None]
    found = without_copies(Rows(stored(x), y, torch.arange(1.0, 8)))
    assert_allclose(found.y[:, 0], [5, 1, 1, np.nan, 2])
    assert found.weight.tolist() == [1 + 5, 2, 3, 4 + 7, 6]
    assert_allclose(csr_array(found.x).toarray(), x[[0, 1, 2, 3, 5]])


@pytest.mark.parametrize("model", ["gaussian_process", "regression_forest", "auto"])
def test_a_file_entered_twice_keeps_its_intervals(model):
    random = np.random.default_rng(0)
    x = random.normal(size=(360, 2))
    y = np.sin(2 * x[:, :1]) + 0.3 * random.normal(size=(360, 1))
    options = {"reals": {"a": {"model": "gaussian_process"}}} if model == "auto" else {}
    twice = np.tile(np.arange(60), 2)
    predictor = train(x[twice], y[twice], model=model, model_options=options)
    low, high = predictor.predict_interval(x[60:], 0.9)
    assert ((low < y[60:]) & (y[60:] < high)).mean() > 0.8
