"""A mixture of two correlated normals against sums over a grid."""

import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from mlchain.distributions import DensityMixture, Gaussian

AXIS = np.linspace(-9, 9, 361)
GRID = np.stack(np.meshgrid(AXIS, AXIS, indexing="ij"), -1)


@settings(max_examples=15)
@given(st.integers(0, 10_000))
def test_every_query(seed):
    random, members, density = np.random.default_rng(seed), [], 0
    weights = random.dirichlet([3, 3])
    for weight in weights:
        mean, scale = random.uniform(-2, 2, 2), random.uniform(0.5, 1, 2)
        factors = random.uniform(-1, 1, (1, 2))
        covariance = (np.eye(2) + factors.T @ factors) * np.outer(scale, scale)
        density = density + weight * stats.multivariate_normal.pdf(GRID, mean, covariance)
        parts = [torch.tensor(part).float() for part in (mean[None] / scale, scale, factors)]
        members.append(Gaussian(parts[0], parts[1], factors=parts[2]))
    dist, mass = DensityMixture(members, torch.tensor(weights).float().log()[None]), density / 400
    assert_allclose(dist.log_prob(GRID[190, 170]).exp(), density[190, 170], rtol=1e-3)
    assert_allclose(dist.mean()[0], np.einsum("ij,ijl->l", mass, GRID), atol=1e-3)
    with torch.inference_mode():
        assert dist.log_prob(dist.argmax()).exp() > 0.995 * density.max()
    below = np.interp(float(dist.quantiles([0.8])[0, 0, 0]), AXIS + 0.025, mass.sum(1).cumsum())
    assert abs(below - 0.8) < 0.02

    known, line = torch.tensor([[0.5, torch.nan]]), density[190] / density[190].sum()
    assert_allclose(dist.log_prob(known).exp(), density[190].sum() / 20, rtol=1e-3)
    assert_allclose(dist.condition(known).mean()[0], [0.5, line @ AXIS], atol=1e-3)
    assert np.interp(dist.condition(known).argmax()[0, 1], AXIS, line) > 0.99 * line.max()
    torch.manual_seed(0)
    draws = dist.condition(known).sample((8000,))[:, 0]
    assert (draws[:, 0] == 0.5).all()
    assert_allclose(draws[:, 1].square().mean(), line @ AXIS**2, rtol=0.08)
