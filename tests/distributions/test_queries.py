"""Every query of every joint distribution against enumeration."""

import numpy as np
import pytest
import torch
from hypothesis import given
from numpy.testing import assert_allclose

from mlchain.distributions import Chain, Factorized, base
from mlchain.errors import InputError
from tests import oracle
from tests.examples import KINDS, chain, chain_of, example, label_counts, powerset_of, seeds

every_kind = pytest.mark.parametrize("kind", KINDS)
NAN = float("nan")


def half_hidden(table, seed):
    rng = np.random.default_rng(seed)
    y = oracle.sets_of(table)[[rng.choice(len(row), p=row) for row in table]]
    return np.where(rng.random(y.shape) < 0.5, y, np.nan)


@every_kind
@given(seeds, label_counts)
def test_probabilities(kind, seed, count):
    dist, table = example(kind, seed, count)
    sets = oracle.label_sets(count)
    assert_allclose(dist.log_prob(torch.tensor(sets)[:, None]).exp().T, table, atol=1e-8)
    assert_allclose(dist.log_prob_table().exp(), table, atol=1e-8)
    assert_allclose(dist.marginals(), table @ sets, atol=1e-8)
    assert_allclose(dist.top_labels(2).values, -np.sort(-table @ sets)[:, :2], atol=1e-8)


@every_kind
@given(seeds, label_counts)
def test_size_marginals(kind, seed, count):
    dist, table = example(kind, seed, count)
    sets = oracle.label_sets(count)
    expected = np.einsum(
        "bk,ki,ks->bis", table, sets, sets.sum(1)[:, None] == np.arange(1, count + 1)
    )
    positive, empty = dist.size_marginals()
    padded = torch.nn.functional.pad(positive, (0, count - positive.shape[-1]))
    assert_allclose(padded, expected, atol=1e-8)
    assert_allclose(empty, table[:, 0], atol=1e-8)


@every_kind
@pytest.mark.parametrize("k", [1, 3, 20])
@given(seeds, label_counts)
def test_top_sets(kind, k, seed, count):
    dist, table = example(kind, seed, count)
    labels, log_prob, gap = dist.top_sets(k)
    assert log_prob.shape[1] >= min(k, (table > 0).sum(1).max())
    assert_allclose(log_prob.exp(), -np.sort(-table)[:, : log_prob.shape[1]], atol=1e-8)
    assert_allclose(
        np.take_along_axis(table, oracle.index_of(labels), 1), log_prob.exp(), atol=1e-8
    )
    assert (gap == 0).all()


@every_kind
@given(seeds, label_counts)
def test_gaps_are_summed_out_and_conditioned_on(kind, seed, count):
    dist, table = example(kind, seed, count)
    known = half_hidden(table, seed)
    joint = table * oracle.matches(table, known)
    assert_allclose(dist.log_prob(torch.tensor(known)).exp(), joint.sum(1), atol=1e-8)
    given_known = dist.condition(torch.tensor(known))
    joint /= joint.sum(1, keepdims=True)
    assert_allclose(given_known.marginals(), joint @ oracle.sets_of(table), atol=1e-7)
    assert_allclose(given_known.top_sets(1).log_prob[:, 0].exp(), joint.max(1), atol=1e-7)


@every_kind
def test_samples_follow_the_table(kind, device):
    dist, table = example(kind, 0, 4, device=device)
    torch.manual_seed(0)
    draws = dist.sample((100, 200))
    assert draws.shape == (100, 200, 5, 4)
    assert dist.sample().shape == (5, 4)
    found = oracle.index_of(draws.flatten(0, 1).cpu())
    assert_allclose((found[..., None] == np.arange(16)).mean(0), table, atol=0.015)


@every_kind
def test_past_twelve_labels_estimates_are_close_and_gaps_are_honest(kind, device):
    dist, table = example(kind, 1, 14, rows=4, dtype=torch.float32, device=device)
    sets = oracle.sets_of(table)
    assert_allclose(dist.marginals().cpu(), table @ sets, atol=0.03)
    positive, empty = dist.size_marginals()
    by_size = np.einsum("bk,ki,ks->bis", table, sets, sets.sum(1)[:, None] == np.arange(1, 15))
    assert_allclose(positive.cpu(), by_size[..., : positive.shape[-1]], atol=0.05)
    assert_allclose(empty.cpu(), table[:, 0], atol=0.02)

    labels, log_prob, gap = (part.cpu().numpy() for part in dist.top_sets(3))
    assert_allclose(np.take_along_axis(table, oracle.index_of(labels), 1), np.exp(log_prob), 1e-3)
    missed = table.copy()
    np.put_along_axis(missed, oracle.index_of(labels), 0, 1)
    assert (missed.max(1) <= np.exp(log_prob[:, -1] + gap) * 1.001).all()

    known = np.full((4, 14), np.nan)
    known[:, 9] = sets[table.argmax(1), 9]
    joint = table * oracle.matches(table, known)
    assert_allclose(dist.log_prob(torch.tensor(known)).exp().cpu(), joint.sum(1), atol=0.1)
    conditional = joint @ sets / joint.sum(1, keepdims=True)
    assert_allclose(dist.condition(torch.tensor(known)).marginals().cpu(), conditional, atol=0.04)


@every_kind
@given(seeds)
def test_scores_in_the_hundreds(kind, seed):
    dist, table = example(kind, seed, 6, scale=150, dtype=torch.float32)
    assert_allclose(dist.marginals(), table @ oracle.sets_of(table), atol=1e-3)
    assert_allclose(table[range(5), oracle.index_of(dist.argmax())], table.max(1), atol=1e-3)


@given(seeds)
def test_a_spent_budget_is_reported_and_never_loses_to_greedy(seed):
    dist, table = example(chain, seed, 8, rows=20, scale=0.5)
    _, log_prob, gap = dist.top_sets(1, budget=3)
    assert (gap > 0).any()
    assert (np.log(table.max(1)) <= (log_prob[:, 0] + gap).numpy() + 1e-8).all()
    assert (log_prob[:, 0] >= dist.log_prob(dist.beam(1)) - 1e-8).all()


def test_a_search_ignores_its_batch_and_chunks(monkeypatch):
    torch.manual_seed(0)
    dist = Chain(torch.randn(40, 30).double() - 1, torch.randn(30, 30).double() / 2)
    whole = dist.top_sets(2, budget=200)
    assert (whole.gap > 0).any()
    monkeypatch.setattr(base, "CPU_CHUNK", 500)
    torch.testing.assert_close(dist.top_sets(2, budget=200), whole)
    torch.testing.assert_close(dist[7:8].top_sets(2, budget=200).labels, whole.labels[7:8])


def test_infinite_logits_fix_a_label():
    dist = Chain(torch.tensor([[0.3, torch.inf, -torch.inf, -0.2]]), torch.zeros(4, 4))
    labels, log_prob, _ = dist.top_sets(2)
    assert labels.tolist() == [[[1, 1, 0, 0], [1, 1, 0, 1]]]
    assert_allclose(log_prob.exp(), [[0.5744 * 0.5498, 0.5744 * 0.4502]], atol=1e-4)


def test_size_marginals_of_many_independent_labels():
    p = np.random.default_rng(0).random(300) ** 8
    positive, _ = Factorized(torch.tensor(p).logit()[None]).size_marginals()
    others = np.ones(1)
    for probability in p[1:]:
        others = np.convolve(others, [1 - probability, probability])
    assert positive.shape[-1] < 300
    assert_allclose(positive[0, 0], p[0] * others[: positive.shape[-1]], atol=1e-12)


@pytest.mark.parametrize("build", [chain_of, powerset_of])
def test_known_likelihoods_and_conditional(build):
    dist = build({"00": 0.40, "10": 0.28, "11": 0.32}, 2)
    rows = torch.tensor([[[1, NAN]], [[NAN, 0]], [[NAN, NAN]]])
    assert_allclose(dist.log_prob(rows).exp()[:, 0], [0.60, 0.68, 1], atol=1e-6)
    assert_allclose(dist.condition(rows[1]).marginals(), [[0.4118, 0]], atol=1e-4)


def test_bad_labels_are_refused():
    dist = Factorized(torch.zeros(2, 3))
    with pytest.raises(InputError, match="column 1 holds 2"):
        dist.log_prob(torch.tensor([[0, 1, 1], [0, 2, 1]]))
    with pytest.raises(InputError, match=r"\[2, 3\]"):
        dist.log_prob(torch.zeros(2, 4))
    with pytest.raises(InputError, match="probability 0"):
        powerset_of({"00": 0.5, "11": 0.5}, 2).condition(torch.tensor([[0, 1]]))
    with pytest.raises(InputError, match="too many to enumerate"):
        Factorized(torch.zeros(1, 60)).log_prob_table()


def test_many_sparse_labels_give_the_dense_terms_also_after_they_change():
    torch.manual_seed(0)
    logits, weights = torch.randn(1000, 100), torch.randn(100, 100, requires_grad=True)
    y = torch.zeros(1000, 100)
    for _ in range(2):
        y.bernoulli_(0.03)
        found = Chain(logits, weights).label_log_probs(y)
        expected = -torch.nn.functional.softplus((logits + y @ weights.triu(1)) * (1 - 2 * y))
        torch.testing.assert_close(found, expected)
        gradients = [torch.autograd.grad(terms.mean(), weights) for terms in (found, expected)]
        torch.testing.assert_close(*gradients)
