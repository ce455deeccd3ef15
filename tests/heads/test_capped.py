import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from mlchain import InputError
from mlchain.heads.real import capped
from tests.problems import train

NOISE = torch.randn(300, 1, generator=torch.Generator().manual_seed(0))


def with_values(column, *values):
    return torch.cat([torch.tensor(values)[:, None], column])


def test_only_lone_outliers_move():
    found = capped(with_values(NOISE, 1e6, -50.0, torch.nan), 8)
    assert_allclose(found[:3, 0], [8, -8, np.nan], rtol=0.1)
    assert_array_equal(found[3:], NOISE)


@pytest.mark.parametrize(
    "y",
    [
        with_values(NOISE, 500.0, 500.0, 500.0),
        with_values(NOISE * 0, 1.0),
        with_values(NOISE * torch.nan, 1.0, 900.0),
        NOISE[:2],
    ],
    ids=["three alike", "one event", "two observed", "two rows"],
)
def test_what_may_be_all_there_is_to_learn_stays(y):
    assert_array_equal(capped(y, 8), y)


@pytest.mark.parametrize("model", ["regression_forest", "boosted_trees", "gaussian_process"])
def test_one_wild_cell_no_longer_spoils_its_neighbours(model):
    x = np.random.default_rng(0).uniform(size=(200, 2))
    y = np.where(np.arange(150)[:, None], x[:150, :1], 1000)
    fits = (train(x[:150], y, model=model, model_options={"cap": cap}) for cap in (None, 8))
    plain, robust = (np.abs(fit.predict(x[150:]) - x[150:, :1]).mean() for fit in fits)
    assert robust < 0.1 < 1 < plain


def test_a_bad_cap_is_refused():
    with pytest.raises(InputError, match=r"model\.cap"):
        capped(NOISE, "8")
