"""Multi-class targets against a float64 enumeration."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import softmax

from mlchain import InputError, decoders
from mlchain.distributions import Categorical


def problem(seed, sizes, linked=True, device="cpu"):
    """A distribution with one row, all its outcomes and their probabilities."""
    random, count, most = np.random.default_rng(seed), len(sizes), max(sizes)
    logits, places = random.normal(size=(1, most, count)), random.permutation(count)
    links = random.normal(size=(count, most, most, count)) * linked
    links *= (places[:, None] < places)[:, None, None]
    outcomes = np.array(list(itertools.product(*map(range, sizes))))
    state = logits + sum(links[i, outcomes[:, i]] for i in range(count))
    mass = np.ones(len(outcomes))
    for j, size in enumerate(sizes):
        mass *= softmax(state[:, :size, j], 1)[np.arange(len(mass)), outcomes[:, j]]
    logits, links = (torch.tensor(a, dtype=torch.float32, device=device) for a in (logits, links))
    order = torch.tensor(places.argsort())
    return Categorical(logits, sizes, links if linked else None, order), outcomes, mass


def marginals_of(outcomes, mass):
    return np.einsum("s,slc->lc", mass, np.eye(outcomes.max() + 1)[outcomes])


@given(
    st.integers(0, 10_000),
    st.lists(st.integers(1, 4), min_size=1, max_size=5),
    st.booleans(),
    st.integers(0, 31),
)
def test_every_query_is_exact(seed, sizes, linked, pattern):
    dist, outcomes, mass = problem(seed, sizes, linked)
    seen, y = pattern >> np.arange(len(sizes)) & 1 == 1, outcomes[seed % len(outcomes)]
    known = torch.tensor(np.where(seen, y, np.nan))[None]
    mass = mass * (outcomes == y)[:, seen].all(1)
    assert_allclose(dist.log_prob(known), np.log(mass.sum()), atol=1e-4)
    dist, mass = dist.condition(known) if seen.any() else dist, mass / mass.sum()
    marginals = marginals_of(outcomes, mass)
    assert_allclose(dist.log_prob(torch.tensor(outcomes)[:, None]).exp()[:, 0], mass, atol=1e-5)
    assert_allclose(dist.marginals()[0], marginals, atol=1e-5)
    assert_allclose(decoders.MarginalMode()(dist)[0], marginals.argmax(1))
    assert_allclose(decoders.JointMode()(dist)[0], outcomes[mass.argmax()])
    assert_allclose(dist.top_sets(3).log_prob[0].exp(), np.sort(mass)[::-1][:3], atol=1e-5)
    torch.manual_seed(0)
    draws = dist.sample((4000,))[:, 0].long().numpy()
    assert_allclose(np.eye(max(sizes))[draws].mean(0), marginals, atol=0.04)


def test_past_enumeration_the_mode_is_proven_and_marginals_are_close(device):
    dist, outcomes, mass = problem(0, [5, 4, 5, 3, 5, 4, 4], device=device)
    found = decoders.JointMode().search(dist)
    assert_allclose(found.labels[0].cpu(), outcomes[mass.argmax()])
    assert found.gap.item() == 0
    greedy = decoders.JointMode(budget=1).search(dist)
    assert (greedy.log_prob + greedy.gap).item() >= np.log(mass.max()) - 1e-5
    assert_allclose(dist.marginals()[0].cpu(), marginals_of(outcomes, mass), atol=0.03)


def test_a_class_that_the_model_lacks_has_no_mass():
    dist, *_ = problem(0, [2, 3])
    assert dist.log_prob(torch.tensor([[2.0, 0.0]])).isneginf().all()
    with pytest.raises(InputError, match="probability 0"):
        dist.condition(torch.tensor([[5.0, torch.nan]]))
