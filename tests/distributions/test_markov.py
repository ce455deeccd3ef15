"""Dynamic programming past the reach of the generic answers. test_queries.py has the rest."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from mlchain.distributions import Chain, MarkovChain
from tests import oracle
from tests.examples import example, markov_chain


@pytest.mark.parametrize(("seed", "scale"), [(0, 1.0), (1, 300.0)])
def test_it_is_exact_past_twelve_labels(seed, scale, device):
    dist, table = example(markov_chain, seed, 14, rows=3, scale=scale, device=device)
    assert_allclose(dist.marginals().cpu(), table @ oracle.sets_of(table), atol=1e-7)
    labels, log_prob, gap = (part.cpu() for part in dist.top_sets(5))
    assert_allclose(log_prob.exp(), -np.sort(-table)[:, :5], atol=1e-7)
    assert_allclose(
        np.take_along_axis(table, oracle.index_of(labels), 1), log_prob.exp(), atol=1e-7
    )
    assert (gap == 0).all()
    known = np.full((3, 14), np.nan)
    known[:, 6] = 1
    evidence = (table * oracle.matches(table, known)).sum(1)
    assert_allclose(dist.log_prob(torch.tensor(known)).exp().cpu(), evidence, atol=1e-7)


def test_six_hundred_labels_match_independent_blocks():
    rng = np.random.default_rng(0)
    logits, weights = rng.normal(size=(2, 6)), np.tril(rng.normal(size=(6, 6)) * 2, 3)
    table = oracle.chain_table(logits, weights)
    sets = oracle.sets_of(table)
    blocks = torch.block_diag(*[torch.tensor(weights)] * 100)
    dist = MarkovChain(torch.tensor(logits).repeat(1, 100), blocks, memory=3)
    assert_allclose(dist.marginals(), np.tile(table @ sets, 100), atol=1e-7)
    assert_allclose(dist.argmax(), np.tile(sets[table.argmax(1)], 100))


def test_gaps_have_the_gradient_of_enumeration():
    torch.manual_seed(0)
    logits, weights = (torch.randn(n, 6).double().requires_grad_() for n in (4, 6))
    y = torch.rand(4, 6).round().where(torch.rand(4, 6) < 0.5, torch.nan)
    gradients = [
        torch.autograd.grad(dist.log_prob(y).sum(), [logits, weights])
        for dist in (MarkovChain(logits, weights, memory=2), Chain(logits, weights.tril(2)))
    ]
    torch.testing.assert_close(*gradients)
