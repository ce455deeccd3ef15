import numpy as np
import torch
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from mlchain.heads import GaussianProcess, gaussian_process

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(400, 4))
CLEAN = np.column_stack([np.sin(2 * X[:, 0]), np.abs(X[:, 1])])
Y = CLEAN + 0.1 * RANDOM.normal(size=(400, 1))
x, y = torch.tensor(X).float(), torch.tensor(Y).float()


def test_leave_one_out_errors_are_those_of_refitting():
    rows, noise = X[:30], RANDOM.uniform(0.05, 0.2, 30)
    gram, some = np.exp(-cdist(rows, rows)) + np.diag(noise), np.arange(30) % 3 == 0
    coefficients, errors = gaussian_process._solve(
        "laplace", *map(torch.tensor, (rows, Y[:30], noise, some))
    )
    assert_allclose(coefficients, np.linalg.solve(gram, Y[:30]), atol=1e-4)
    for error, row in zip(errors, np.flatnonzero(some), strict=True):
        rest = np.arange(30) != row
        mean = gram[row, rest] @ np.linalg.solve(gram[rest][:, rest], Y[:30][rest])
        assert_allclose(error, Y[row] - mean, atol=1e-4)


def test_it_finds_each_targets_feature_and_their_common_noise():
    torch.manual_seed(0)
    head = GaussianProcess(4, **GaussianProcess.prepare(x, y, None, "matern", 1, shared=False))
    dist = head(x)
    assert head.scales.argmax(1).tolist() == [0, 1]
    assert np.abs(dist.mean().numpy() - CLEAN).mean() < 0.03
    assert_allclose(dist.covariance(), 0.01, atol=0.004)


def test_past_its_limit_it_keeps_a_sample_of_the_rows(monkeypatch):
    monkeypatch.setattr(gaussian_process, "MAX_ROWS", 200)
    torch.manual_seed(0)
    head = GaussianProcess(4, **GaussianProcess.prepare(x.to_sparse(), y, spread=1))
    assert len(head.rows) == 200
    assert np.abs(head(x).mean().numpy() - CLEAN).mean() < 0.15
