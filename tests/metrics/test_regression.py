import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from sklearn import metrics as reference

from mlchain import metrics
from mlchain.distributions import Gaussian


@pytest.mark.parametrize("batch", [1, 7, 50])
def test_any_batching_agrees_with_scikit_learn_at_a_large_offset(batch):
    random = np.random.default_rng(0)
    y = random.normal(size=(50, 3)) * [1, 0.001, 50] + 300_000
    prediction, centre = y + random.normal(size=y.shape) * [0.5, 0.001, 5], y[:10].mean(0)
    rmse, baseline = (((p - y) ** 2).mean(0) ** 0.5 for p in (prediction, centre))
    expected = {
        "arrmse": (rmse / baseline).mean(),
        "rmse": reference.root_mean_squared_error(y, prediction),
        "mae": reference.mean_absolute_error(y, prediction),
        "r2": reference.r2_score(y, prediction),
    }
    for name, metric in metrics.regression_metrics(centre).items():
        for pair in zip(*(torch.tensor(a).split(batch) for a in (prediction, y)), strict=True):
            metric.update(*pair)
        assert float(metric.compute()) == pytest.approx(expected[name], rel=1e-6)


def test_gaps_and_targets_that_are_never_observed_are_left_out():
    mae, nan = metrics.MAE(), torch.nan
    mae.update(torch.tensor([[2.0, 9, 0], [3, 6, 0]]), torch.tensor([[1, nan, nan], [3, 4, nan]]))
    assert mae.per_target()[:2].tolist() == [0.5, 2]
    assert mae.compute() == 1.25


def test_the_energy_score_is_the_mean_over_all_pairs_of_draws():
    draws, y = np.random.default_rng(0).normal(size=(3000, 2)) * [1, 2], [[0.5, -1.0]]
    expected = cdist(draws, y).mean() - cdist(draws, draws).mean() / 2
    dist = Gaussian(torch.zeros(1, 2), torch.tensor([1.0, 2.0]))
    assert float(metrics.EnergyScore()(dist, torch.tensor(y))) == pytest.approx(expected, abs=0.04)


def test_coverage_counts_observed_cells():
    dist, y = Gaussian(torch.zeros(2, 2), torch.ones(2)), [[1.6, -1.7], [0, torch.nan]]
    assert float(metrics.Coverage()(dist, torch.tensor(y))) == pytest.approx(2 / 3)
