"""Densities against float64 closed forms and sums over a grid."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats

from mlchain import InputError, decoders
from mlchain.distributions import DensityChain, Factorized, Gaussian, Prototypes, base

NAN = np.nan
GRID = np.linspace(-9, 9, 901)
seeds = st.integers(0, 10_000)


def tensors(device, *arrays):
    return [None if a is None else torch.tensor(a, dtype=torch.float32).to(device) for a in arrays]


def normal_problem(seed, kind):
    """Three targets, their mean and their covariance."""
    random = np.random.default_rng(seed)
    location, scale = random.normal(size=3), random.uniform(0.5, 1.5, 3)
    places = random.permutation(3)
    links = random.normal(size=(3, 3)) * (places[:, None] < places) * (kind == "chain")
    factors = random.normal(size=(2, 3)) * (kind == "factors")
    spread = np.linalg.inv(np.diag(1 / scale) - links)
    covariance = spread.T @ (np.eye(3) + factors.T @ factors) @ spread
    parts = tensors(
        "cpu", location[None], scale, *(a if a.any() else None for a in (links, factors))
    )
    return Gaussian(*parts), location @ spread, covariance


@given(seeds, st.sampled_from(["independent", "chain", "factors"]), st.integers(0, 6))
def test_a_gaussian_agrees_with_the_closed_form(seed, kind, pattern):
    dist, mean, covariance = normal_problem(seed, kind)
    y, seen = mean + np.array([0.5, -1, 2]), pattern >> np.arange(3) & 1 == 1
    known, free = torch.tensor(np.where(seen, y, NAN))[None], ~seen
    gain = covariance[free][:, seen] @ np.linalg.inv(covariance[seen][:, seen])
    centre = mean[free] + gain @ (y - mean)[seen]
    spread = covariance[free][:, free] - gain @ covariance[seen][:, free]
    dist, prior = dist.condition(known), dist
    for decoder in (decoders.Mean(), decoders.Median(), decoders.JointMode()):
        assert_allclose(decoder(dist)[0, free], centre, atol=1e-3)
        assert_allclose(decoder(dist)[0, seen], y[seen], atol=1e-5)
    quantile = stats.norm.ppf(0.9, centre, np.sqrt(np.diag(spread)))
    assert_allclose(decoders.Quantile(0.9)(dist)[0, free], quantile, atol=1e-3)
    conditional = stats.multivariate_normal.logpdf(y[free], centre, spread)
    assert_allclose(dist.log_prob(torch.tensor(y)), conditional, rtol=1e-4, atol=1e-3)
    joint = stats.multivariate_normal.logpdf(y, mean, covariance)
    assert_allclose(prior.log_prob(known), joint - conditional, rtol=1e-4, atol=1e-3)
    torch.manual_seed(0)
    draws = dist.sample((20_000,))[:, 0, free].numpy()
    assert_allclose(np.cov(draws.T), spread.squeeze(), atol=0.05 * spread.max())


def mixture_problem(seed, kind, device="cpu"):
    """Two targets, and their density on GRID x GRID."""
    random = np.random.default_rng(seed)
    centres, scales = random.uniform(-2, 2, (3, 2)), random.uniform(0.4, 0.8, (3, 2))
    y = np.stack(np.meshgrid(GRID, GRID, indexing="ij"), -1)[:, :, None]
    if kind == "prototypes":
        logits = random.normal(size=(1, 3))
        density = stats.norm.pdf(y, centres, scales).prod(-1) @ special.softmax(logits[0])
        return Prototypes(*tensors(device, logits, centres, scales)), density
    inputs, links = random.normal(size=(1, 6, 2)) * 0.5, np.zeros((2, 6, 2))
    links[1, :, 0] = random.normal(size=6) * 0.6  # the second column comes first
    state = inputs[0] + y[..., 1:] * links[1]
    shares = special.softmax(state[..., 3:, :], -2)
    parts = shares * stats.norm.pdf(y, centres + scales * state[..., :3, :], scales)
    dist = DensityChain(*tensors(device, inputs, links, centres, scales), torch.tensor([1, 0]))
    return dist, parts.sum(-2).prod(-1)


def check_marginal(dist, target, mass):
    mass = mass / mass.sum()
    assert float(dist.mean()[0, target]) == pytest.approx(GRID @ mass, abs=0.03)
    found = dist.quantiles([0.1, 0.5, 0.9])[0, :, target].cpu()
    assert_allclose(np.interp(found, GRID, mass.cumsum() - mass / 2), [0.1, 0.5, 0.9], atol=0.025)
    torch.manual_seed(0)
    assert float(dist.sample((8000,))[:, 0, target].mean()) == pytest.approx(GRID @ mass, abs=0.08)


@pytest.mark.parametrize("kind", ["chain", "prototypes"])
@pytest.mark.parametrize("seed", range(4))
def test_a_mixture_agrees_with_a_grid(kind, seed, device):
    dist, density = mixture_problem(seed, kind, device)
    found = decoders.JointMode().search(dist)
    assert float(found.log_prob) == pytest.approx(np.log(density.max()), abs=2e-3)
    assert found.gap.isinf().all()
    for target, table in enumerate((density, density.T)):
        check_marginal(dist, target, table.sum(1))
        place = np.searchsorted(table.sum(0).cumsum(), 0.3 * table.sum())
        known = torch.full((1, 2), torch.nan)
        known[0, 1 - target] = GRID[place]
        evidence = table[:, place].sum() * 0.02
        assert float(dist.log_prob(known)) == pytest.approx(np.log(evidence), abs=0.15)
        check_marginal(dist.condition(known), target, table[:, place])
        mode = float(dist.condition(known).argmax()[0, target])
        assert mode == pytest.approx(GRID[table[:, place].argmax()], abs=0.03)


def test_a_joint_band_covers_all_targets_at_once():
    dist = Gaussian(torch.zeros(1, 2), torch.ones(2))
    for (low, high), expected in (
        (dist.band(0.9)[0], 0.9),
        (dist.quantiles([0.05, 0.95])[0], 0.81),
    ):
        mass = (stats.norm.cdf(high) - stats.norm.cdf(low)).prod()
        assert mass == pytest.approx(expected, abs=0.005)


def test_the_joint_mode_works_in_memory_that_does_not_grow_with_the_rows(monkeypatch):
    dist, _ = mixture_problem(0, "chain")
    monkeypatch.setattr(base, "CPU_CHUNK", 2**16)

    def largest_allocation(rows):
        many = dist[torch.zeros(rows, dtype=torch.long)]
        with torch.profiler.profile(profile_memory=True, acc_events=True) as profile:
            decoders.JointMode()(many)
        return max(event.self_cpu_memory_usage for event in profile.events())

    assert largest_allocation(700) == largest_allocation(100)


def test_decoders_refuse_the_wrong_kind_of_target():
    reals = Gaussian(torch.zeros(1, 2), torch.ones(2))
    with pytest.raises(InputError, match="needs `mean`"):
        decoders.Mean()(Factorized(torch.zeros(1, 2)))
    with pytest.raises(InputError, match="needs"):
        decoders.FMeasure()(reals)
    with pytest.raises(InputError, match="between 0 and 1"):
        reals.quantiles([5, 95])
    with pytest.raises(InputError, match="finite"):
        reals.log_prob(torch.tensor([[0, torch.inf]]))
