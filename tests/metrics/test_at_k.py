"""The metrics at k against their definitions, row by row."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings, strategies
from sklearn.metrics import ndcg_score
from torchmetrics import MetricCollection

from mlchain import metrics
from mlchain.errors import InputError
from tests.examples import seeds


def defined(name, k, ranking, y, propensity):
    discounts = 1 / np.log2(np.arange(k) + 2) if "ndcg" in name else np.ones(k)
    worth = 1 / propensity if name.startswith("ps_") else np.ones(y.shape[1])
    found, best = [], []
    for order, row in zip(ranking, y, strict=True):
        divisor = k if "precision" in name else row.sum()
        if np.isnan(row).any() or not divisor:
            continue
        divisor = discounts[: int(row.sum())].sum() if "ndcg" in name else divisor
        found.append((row * worth)[order[:k]] @ discounts / divisor)
        best.append(np.sort(row * worth)[::-1][:k] @ discounts / divisor)
    return np.sum(found) / (np.sum(best) if name.startswith("ps_") else len(found))


@settings(max_examples=15, deadline=None)
@given(seeds, strategies.integers(1, 7), strategies.integers(0, 12))
def test_they_match_their_definitions_in_any_batches(seed, k, cut):
    random = np.random.default_rng(seed)
    y = (random.random((12, 7)) < 0.3).astype(float)
    y[0], y[1, 2], y[2, 0] = 0, np.nan, 1
    ranking, propensity = random.random(y.shape).argsort(1), random.uniform(0.1, 1, 7)
    together = MetricCollection(metrics.at_k_metrics([k], torch.tensor(propensity)))
    together.update(torch.tensor(ranking[:cut]), torch.tensor(y[:cut]))
    together.update(torch.tensor(ranking[cut:]), torch.tensor(y[cut:]).to_sparse())
    for name, value in together.compute().items():
        assert float(value) == pytest.approx(defined(name, k, ranking, y, propensity))


def test_ndcg_is_scikit_learns(device):
    scores, y = torch.rand(20, 9), (torch.rand(20, 9) < 0.3).index_fill_(1, torch.tensor(0), True)
    found = metrics.NDCGAtK(4).to(device)(scores.topk(4).indices.to(device), y.to(device))
    assert float(found) == pytest.approx(ndcg_score(y, scores, k=4))


def test_propensities_follow_the_published_formula():
    c = (np.log(1000) - 1) * 2.5**0.55
    expected = 1 / (1 + c * np.exp(-0.55 * np.log(np.array([0, 1, 500]) + 1.5)))
    assert metrics.propensities(torch.tensor([0, 1, 500]), 1000).numpy() == pytest.approx(expected)


@pytest.mark.parametrize("wrong", [[[0.9, 0.1, 0.0]], [[1, 0, 1]], [[0]], [[0, 3]], [[0, 1]] * 2])
def test_scores_sets_and_short_rankings_are_refused(wrong):
    with pytest.raises(InputError):
        metrics.PrecisionAtK(2)(torch.tensor(wrong), torch.tensor([[1, 0, 1]]))
