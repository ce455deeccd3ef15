import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn.ensemble import GradientBoostingRegressor

from mlchain import InputError
from mlchain.heads import BoostedTrees
from tests.problems import train

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(800, 3)).astype(np.float32)
STEPS = np.column_stack([2 * (X[:, 0] > 0.3) + 5, np.sign(X[:, 1]) * (X[:, 2] > -1)])
Y = (STEPS + 0.2 * RANDOM.normal(size=(800, 1))).astype(np.float32)
x, y = torch.tensor(X), torch.tensor(Y)


@pytest.mark.parametrize("sparse", [False, True])
def test_each_mean_is_scikit_learns_on_the_weighted_rows_that_observe_it(sparse, device):
    weight, gappy = torch.arange(800) % 3 + 1.0, y.clone()
    gappy[::2, 1] = torch.nan
    features = x.to_sparse() if sparse else x
    options = {"max_depth": 2, "min_samples_leaf": 20, "learning_rate": 0.1}
    head = BoostedTrees(3, **BoostedTrees.prepare(features, gappy, weight, trees=20, **options))
    means = head.to(device)(features.to(device)).mean().cpu()
    for target, rows in enumerate([slice(None), slice(1, None, 2)]):
        peer = GradientBoostingRegressor(n_estimators=20, **options)
        peer.fit(X[rows], Y[rows, target], weight[rows])
        assert_allclose(means[rows, target], peer.predict(X[rows]), atol=1e-4)


def test_its_intervals_hold_new_rows_and_its_errors_are_linked():
    covered = []
    for seed in range(4):  # one pilot's 125 rows leave the width a little uncertain
        predictor = train(X[:500], Y[:500], model="boosted_trees", seed=seed)
        low, high = predictor.predict_interval(X[500:], 0.9)
        covered.append((low < Y[500:]) & (Y[500:] < high))
    assert 0.85 < np.mean(covered) < 0.95
    assert np.abs(predictor.predict(X[500:]) - STEPS[500:]).mean() < 0.1
    assert predictor.distribution(X[:1]).covariance()[0, 1] > 0


def test_a_target_seen_once_or_never_is_constant():
    few = torch.full((10, 2), torch.nan)
    few[3, 0] = 4
    head = BoostedTrees(3, **BoostedTrees.prepare(x[:10], few, trees=3, subsample=0.6))
    assert_allclose(head(x[:4]).mean(), [[4, 0]] * 4, atol=1e-6)


@pytest.mark.parametrize("option", ["trees", "learning_rate", "subsample", "max_features", "tres"])
def test_a_bad_option_is_named(option):
    with pytest.raises(InputError, match=option):
        train(X[:40], Y[:40], model="boosted_trees", model_options={option: -1})


def test_targets_of_noise_do_not_cut_an_easy_one_short():
    noisy = np.column_stack([Y[:, 0], 3 * np.random.default_rng(1).normal(size=(800, 8))])
    for seed in range(3):
        predictor = train(X[:100], noisy[:100], model="boosted_trees", seed=seed)
        assert np.abs(predictor.predict(X[100:]) - STEPS[100:, :1])[:, 0].mean() < 0.25
        trees = [len(own.unique()) for own in predictor.model.head.leaves.roots.view(9, -1)]
        assert trees[0] > 2 * np.median(trees[1:])


@pytest.mark.parametrize("loss", ["pinball", "absolute"])
def test_a_loss_that_it_would_ignore_is_refused(loss):
    with pytest.raises(InputError, match="not fitted by a loss"):
        train(X[:40], Y[:40], model="boosted_trees", loss=loss, model_options={"trees": 2})
