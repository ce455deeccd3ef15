"""Real targets, from the user's rows to the user's units."""

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression, Ridge

from mlchain import InputError
from mlchain.benchmarks.regression import accuracy
from mlchain.benchmarks.setup import Setup
from tests.problems import train

NAN = np.nan
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(200, 4))
X = (X - X.mean(0)) / X.std(0)
NOISE = RANDOM.normal(size=(200, 3)) @ np.array([[1, 0.8, 0], [0, 0.5, -1], [0, 0, 0.3]])
Y = X @ RANDOM.normal(size=(4, 3)) + NOISE


def linear_chain(x, y, l2=0.0, **options):
    return train(x, y, model="regressor_chain", l2=l2, model_options={"components": 1, **options})


@pytest.fixture(scope="module")
def chain():
    return linear_chain(X, pd.DataFrame(Y + 300_000, columns=list("abc")), order=[2, 0, 1])


def test_the_mean_runs_between_two_trajectories_and_the_mode_lies_on_the_likelier():
    upper, random = np.array([1.0, 2, 3, 2]), np.random.default_rng(0)
    y = np.repeat([upper, -upper], [240, 160], 0) + random.normal(0, 0.1, (400, 4))
    predictor = train(np.ones((400, 1)), y, model="regressor_chain")
    assert predictor.chosen["components"] > 1
    assert_allclose(predictor.predict([[1]]), [0.2 * upper], atol=0.05)
    assert_allclose(predictor.predict([[1]], "joint_mode"), [upper], atol=0.1)
    assert_allclose(predictor.predict([[1]], given=[[NAN, NAN, NAN, -2]]), [-upper], atol=0.1)
    sides = np.sign(predictor.sample([[1]], 1000)[0])
    assert (sides == sides[:, :1]).all(1).mean() > 0.97
    assert (sides[:, 0] > 0).mean() == pytest.approx(0.6, abs=0.05)


@pytest.mark.parametrize(
    "model", ["regressor_chain", "classic_regressor_chain", "independent_regression", "gaussian"]
)
@pytest.mark.parametrize("noise", [1, 0.01, 0])
def test_without_a_penalty_it_is_least_squares(model, noise):
    y = Y - (1 - noise) * NOISE
    options = {"components": 1} if model == "regressor_chain" else {}
    found = train(X, y, model=model, l2=0.0, model_options=options).predict(X)
    assert_allclose(found, LinearRegression().fit(X, y).predict(X), atol=5e-3)


@pytest.mark.parametrize("loss", ["logistic", "squared"])
def test_l2_is_ridges_alpha(loss):
    found = train(X, Y * 100, model="independent_regression", loss=loss, l2=50.0).predict(X)
    assert_allclose(found / 100, Ridge(50).fit(X, Y).predict(X), atol=2e-3)


def test_a_linear_chain_is_the_closed_form_gaussian_at_a_large_offset(chain):
    mean = LinearRegression().fit(X, Y).predict(X)
    covariance = np.cov((Y - mean).T, bias=True)
    assert_allclose(chain.predict(X, "median") - 300_000, mean, atol=5e-3)
    low, high = chain.predict_interval(X)
    assert_allclose((high - low)[0], 2 * 1.64485 * np.diag(covariance) ** 0.5, rtol=5e-3)
    expected = mean + (Y - mean)[:, 1:2] * covariance[1] / covariance[1, 1]
    b = Y[:, 1] + 300_000
    for given in ({"b": b}, pd.DataFrame({"b": b}), np.where([0, 1, 0], b[:, None], NAN)):
        found = chain.predict(X, given=given)
        assert_allclose(found - 300_000, expected, atol=1e-2)
        assert_array_equal(found[:, 1], b)


def test_samples_follow_their_seed_and_a_joint_interval_covers_whole_rows(chain):
    before = torch.get_rng_state()
    assert_array_equal(chain.sample(X, 3), chain.sample(X, 3))
    assert (chain.sample(X, 3) != chain.sample(X, 3, seed=1)).all()
    assert torch.get_rng_state().equal(before)
    low, high = chain.predict_interval(X, joint=True)
    inside = (low < Y + 300_000) & (high > Y + 300_000)
    assert inside.all(1).mean() == pytest.approx(0.9, abs=0.04)


def test_what_is_given_must_fit(chain):
    with pytest.raises(InputError, match="Unknown target 'z'"):
        chain.predict(X, given={"z": 1})
    with pytest.raises(InputError, match=r"shape \[200, 3\]"):
        chain.predict(X, given=Y[:, :2])
    with pytest.raises(InputError, match="between 0 and 1"):
        chain.predict_interval(X, 90)


@pytest.mark.parametrize("model", ["independent_regression", "james_stein", "regression_forest"])
def test_gaps_are_left_out(model):
    predictor = train(np.ones((3, 1)), [[1, NAN], [3, 4], [NAN, 6]], model=model)
    assert_allclose(predictor.predict([[1]]), [[2, 5]], atol=1e-3)


@pytest.mark.parametrize("components", [1, 2])
def test_a_chain_integrates_out_an_earlier_target_that_is_missing_when_a_later_is_high(components):
    y = np.random.default_rng(0).normal(size=(400, 2)) @ [[1, 1], [0, 0.5]]
    mostly = np.arange(400)[:, None] % 4 > 0  # with none left, a mixture could put them anywhere
    hidden = np.where((y[:, 1:] > 0) & mostly & [True, False], NAN, y)
    assert np.nanmean(hidden[:, 0]) < y[:, 0].mean() - 0.3
    predictor = linear_chain(np.ones((400, 1)), hidden, 0.1, components=components)
    assert_allclose(predictor.predict([[1]])[0], y.mean(0), atol=0.1)


@pytest.mark.parametrize("copies", [1, 30])
def test_the_mean_is_not_means_fed_forward(copies):
    y = np.tile([[-1, 1], [0, 0], [1, 1]], (copies, 1))
    predictor = linear_chain(np.ones((len(y), 1)), y, components=3)
    assert_allclose(predictor.predict([[1]]), [[0, 2 / 3]], atol=0.05)


def test_no_scale_falls_below_the_noise_of_rounding():
    y = np.random.default_rng(0).choice([0, 2, 4, 6], (200, 1))
    predictor = linear_chain(X, y, 1.0, components=5)
    assert predictor.distribution(X).scales.min() * y.std() >= 2 / 12**0.5 - 1e-4


@pytest.mark.parametrize(("loss", "level"), [("absolute", 0.5), ("pinball", 0.9)])
def test_a_point_loss_trains_its_quantile(loss, level):
    y = X[:, :2] + np.random.default_rng(0).exponential(size=(200, 2))
    choices = {"loss": loss, "l2": 0.0, "validation_fraction": 0}
    predictor = train(X, y, model="classic_regressor_chain", **choices)
    assert_allclose((y < predictor.predict(X)).mean(0), level, atol=0.04)
    with pytest.raises(InputError, match="needs `quantiles`"):
        predictor.predict_interval(X)


@pytest.mark.parametrize("model", ["james_stein", "stacked_regression"])
def test_targets_borrow_strength(model):
    random = np.random.default_rng(0)
    x = random.normal(size=(60, 20))
    truth = x @ random.normal(size=(20, 1)) * 0.2 * np.ones(12)
    y = truth + random.normal(size=truth.shape)
    alone = LinearRegression().fit(x, y).predict(x)
    assert (train(x, y, model=model).predict(x) - truth).std() < 0.9 * (alone - truth).std()


def test_a_tree_predicts_what_scikit_learns_does():
    from sklearn.tree import DecisionTreeRegressor

    y = (Y - Y.mean(0)) / Y.std(0)
    ours = train(X, y, model="regression_tree", model_options={"min_samples_leaf": 9})
    theirs = DecisionTreeRegressor(min_samples_leaf=9).fit(X, y)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-5)


def test_the_wrong_kind_of_model_says_which_to_use():
    with pytest.raises(InputError, match="model=regressor_chain"):
        train(X, Y, model="pcc")
    with pytest.raises(InputError, match="model=regressor_chain"):
        train(X, Y, model="multiclass_chain")
    with pytest.raises(InputError, match="model=multiclass_chain"):
        train(X, pd.DataFrame({"size": ["small", "large"] * 100}), model="regressor_chain")
    with pytest.raises(InputError, match="no observed value"):
        train(X, Y * [1, NAN, 1], model="regressor_chain")


def test_the_default_chain_beats_its_baselines_on_a_real_set(data_dir):
    found = accuracy(Setup(str(data_dir), torch.device("cpu")), "jura")
    assert found["aRRMSE"] < found["ridge chain"]
    assert found["energy score"] < found["independent Gaussian"]
    assert 0.85 <= found["90% coverage"] <= 0.97
