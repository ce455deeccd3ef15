import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from mlchain.heads import GaussianProcess, gaussian_process
from mlchain.heads.kernel_sum import OBJECTIVES, KernelSum, solve

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(400, 4))
CLEAN = np.column_stack([np.sin(2 * X[:, 0]), np.abs(X[:, 1])])
Y = CLEAN + 0.1 * RANDOM.normal(size=(400, 1))
x, y = torch.tensor(X).float(), torch.tensor(Y).float()


def test_leave_one_out_errors_are_those_of_refitting():
    rows, noise = X[:30], RANDOM.uniform(0.05, 0.2, 30)
    scales, some = RANDOM.uniform(0.5, 2, (2, 4)), np.arange(30) % 3 == 0
    broad, narrow = (cdist(rows * own, rows * own) for own in scales)
    gram = 0.7 * np.exp(-(broad**2)) + 0.3 * np.exp(-narrow) + np.diag(noise)
    kernel = KernelSum(["rbf", "laplace"], torch.tensor(scales), torch.tensor([0.7, 0.3]))
    coefficients, errors = solve(kernel, *map(torch.tensor, (rows, Y[:30], noise, some)))
    assert_allclose(coefficients, np.linalg.solve(gram, Y[:30]), atol=1e-4)
    for error, row in zip(errors, np.flatnonzero(some), strict=True):
        rest = np.arange(30) != row
        mean = gram[row, rest] @ np.linalg.solve(gram[rest][:, rest], Y[:30][rest])
        assert_allclose(error, Y[row] - mean, atol=1e-4)


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_an_objectives_slope_is_its_gradient(objective):
    gram = torch.tensor(np.exp(-cdist(X[:8], X[:8])) + 0.1 * np.eye(8), requires_grad=True)
    targets = torch.tensor(Y[:8])
    if objective == "likelihood":
        variances = (targets * torch.linalg.solve(gram, targets)).mean(0)
        loss = 2 * gram.logdet() + 8 * variances.log().sum()
    else:
        errors = [
            targets[row] - gram[row, rest] @ torch.linalg.solve(gram[rest][:, rest], targets[rest])
            for row, rest in enumerate(~torch.eye(8, dtype=torch.bool))
        ]
        loss = 8 * torch.stack(errors).square().mean(0).log().sum()
    (expected,) = torch.autograd.grad(loss, gram)
    slope = OBJECTIVES[objective](gram.detach().inverse(), targets)
    assert_allclose(slope + slope.T, expected + expected.T, atol=1e-8)


def test_it_finds_each_targets_feature_and_their_common_noise():
    torch.manual_seed(0)
    head = GaussianProcess(4, **GaussianProcess.prepare(x, y, None, "matern", 1, shared=False))
    dist = head(x)
    assert head.scales[:, 0].argmax(1).tolist() == [0, 1]
    assert np.abs(dist.mean().numpy() - CLEAN).mean() < 0.03
    assert_allclose(dist.covariance(), 0.01, atol=0.004)


def test_a_second_kernel_finds_detail_in_other_features_than_the_trends():
    clean = 2 * X[:, :1] + 0.5 * np.sin(8 * X[:, 1:2])
    targets, errors = torch.tensor(clean[:300]).float(), []
    for detail in (False, True):
        fitted = GaussianProcess.prepare(x[:300], targets, kind="matern", spread=1, detail=detail)
        errors.append(np.abs(GaussianProcess(4, **fitted)(x[300:]).mean().numpy() - clean[300:]))
    assert errors[1].mean() < 0.7 * errors[0].mean()


def test_a_saved_kernel_without_shares_is_a_single_one():
    fitted = GaussianProcess.prepare(x[:50], y[:50], detail=False)
    del fitted["shares"]
    fitted["scales"] = scales = fitted["scales"][:, 0]
    gram = np.exp(-cdist(x[:5] * scales, x[:50] * scales))
    expected = gram @ fitted["coefficients"].numpy() + fitted["offsets"].numpy()
    assert_allclose(GaussianProcess(4, **fitted)(x[:5]).mean(), expected, atol=1e-4)


def test_past_its_limit_it_keeps_a_sample_of_the_rows(monkeypatch):
    monkeypatch.setattr(gaussian_process, "MAX_ROWS", 200)
    torch.manual_seed(0)
    head = GaussianProcess(4, **GaussianProcess.prepare(x.to_sparse(), y, spread=1))
    assert len(head.rows) == 200
    assert np.abs(head(x).mean().numpy() - CLEAN).mean() < 0.15


def test_past_the_training_range_it_answers_as_at_the_edge():
    torch.manual_seed(0)
    head = GaussianProcess(4, **GaussianProcess.prepare(x[:100], y[:100]))
    edge, beyond = x[:5].clone(), x[:5].clone()
    edge[:, 1], beyond[:, 1] = x[:100, 1].max(), 50
    assert_allclose(head(beyond).mean(), head(edge).mean())


def test_a_warp_gives_a_skewed_targets_mean_and_not_its_median():
    torch.manual_seed(0)
    skewed = (x[:, :1] / 2 + 0.8 * torch.randn(400, 1)).exp()
    head = GaussianProcess(4, **GaussianProcess.prepare(x, skewed, spread=1, warp=True))
    new = torch.randn(400, 4)
    ratio = head(new).mean() / (new[:, :1] / 2 + 0.8**2 / 2).exp()  # the median's would be 0.73
    assert 0.9 < ratio.mean() < 1.1


def test_a_warp_takes_gaps_constant_columns_and_wild_features():
    torch.manual_seed(0)
    features, targets = x[:60].exp(), torch.cat([y[:60], torch.zeros(60, 2)], 1)
    features[:, 3], targets[::3, 0], targets[:, 3] = 7, torch.nan, torch.nan
    head = GaussianProcess(4, **GaussianProcess.prepare(features, targets, warp=True))
    dist = head(torch.cat([features, 1e6 * x[:5]]))
    assert dist.mean().isfinite().all() and dist.covariance().isfinite().all()
    assert_allclose(dist.mean()[:, 2], 0, atol=1e-4)
