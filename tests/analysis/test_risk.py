"""Risk and regret against enumeration, and the bounds that theory gives them."""

from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given, strategies
from numpy.testing import assert_allclose

from mlchain import decoders, losses
from mlchain.analysis import bayes_prediction, bayes_risk, conditional_risk, regret
from mlchain.distributions import Chain, Factorized, Powerset, Scores
from mlchain.errors import InputError
from tests import oracle
from tests.examples import chain, example, label_counts, mixture, powerset_of, seeds

HAMMING, SUBSET = losses.Hamming(), losses.SubsetZeroOne()


def any_distribution(seed, count, rows=200):
    """Tables from nearly flat to nearly certain."""
    rng = np.random.default_rng(seed)
    logits = rng.normal(size=(rows, 2**count)) * rng.uniform(0, 6, (rows, 1))
    return Powerset(torch.tensor(logits), torch.tensor(oracle.label_sets(count)))


def any_prediction(seed, dist):
    return torch.tensor(np.random.default_rng(seed).integers(2, size=(len(dist), dist.num_labels)))


@pytest.mark.parametrize("scale", [1.5, 150])
@pytest.mark.parametrize(
    ("loss", "reference"),
    [
        ("hamming", oracle.hamming),
        ("subset_zero_one", oracle.subset),
        ("f2", partial(oracle.f_loss, beta=2)),
        ("jaccard", oracle.jaccard_loss),
        (lambda y, h: (y - h).sum(-1) ** 2, lambda y, h: (y - h).sum(-1) ** 2),
    ],
)
@given(seeds, label_counts)
def test_risk_and_regret(loss, reference, scale, seed, count):
    dist, table = example(mixture, seed, count, scale=scale)
    prediction = any_prediction(seed, dist)
    risk, best = oracle.risk(table, reference, prediction), oracle.bayes_risk(table, reference)
    assert_allclose(conditional_risk(dist, loss, prediction), risk, atol=1e-7)
    assert_allclose(bayes_risk(dist, loss), best, atol=1e-7)
    assert_allclose(regret(dist, loss, prediction), risk - best, atol=1e-7)


def test_rank_risk(device):
    dist, table = example(chain, 0, 4, rows=50, device=device)
    scores = np.random.default_rng(0).normal(size=(50, 4))
    risk = conditional_risk(dist, losses.Rank(), torch.tensor(scores))
    assert_allclose(risk.cpu(), oracle.risk(table, oracle.rank_loss, scores), atol=1e-9)
    assert (bayes_risk(dist, losses.Rank()) <= risk + 1e-9).all()


def test_closed_forms_stay_exact_on_many_labels():
    dist = Factorized(torch.full((1, 200), 0.01, dtype=torch.float64).logit())
    assert_allclose(bayes_risk(dist, "hamming"), 0.01)
    assert_allclose(bayes_risk(dist, "subset_zero_one"), 1 - 0.99**200)


@given(seeds, label_counts)
def test_the_two_risks_bound_each_other(seed, count):
    dist = any_distribution(seed, count)
    hamming, subset = (
        conditional_risk(dist, loss, any_prediction(seed, dist)) for loss in (HAMMING, SUBSET)
    )
    assert (subset / count <= hamming + 1e-12).all()
    assert (hamming <= subset + 1e-12).all()


@given(seeds, strategies.integers(4, 6))
def test_each_mode_has_bounded_regret_under_the_other_loss(seed, count):
    dist = any_distribution(seed, count)
    marginal, joint = bayes_prediction(dist, HAMMING), bayes_prediction(dist, SUBSET)
    assert 0 < regret(dist, SUBSET, marginal).max() < 0.5
    assert 0 < regret(dist, HAMMING, joint).max() < (count - 2) / (count + 2)
    dominant = dist.log_prob(joint).exp() > 0.5
    assert dominant.any() and marginal[dominant].equal(joint[dominant])


@pytest.mark.parametrize(("half", "expected"), [(0.49, 0.47), (0.49999, 0.49997)])
def test_the_bound_on_subset_regret_is_tight(half, expected):
    dist = powerset_of({"0000": 1 - 2 * half, "0011": half, "1100": half}, 4)
    assert_allclose(regret(dist, SUBSET, bayes_prediction(dist, HAMMING)), expected, atol=1e-9)


@pytest.mark.parametrize(("each", "expected"), [(0.166, 0.328), (1 / 6 - 1e-7, 1 / 3)])
def test_the_bound_on_hamming_regret_is_tight(each, expected):
    others = dict.fromkeys(["0111", "1011", "1101", "1110", "1111"], each)
    dist = powerset_of({"0000": 1 - 5 * each} | others, 4)
    assert_allclose(regret(dist, HAMMING, bayes_prediction(dist, SUBSET)), expected, atol=1e-5)


@pytest.mark.parametrize("epsilon", [0, 0.125, 0.5])
@pytest.mark.parametrize("error", [0, 0.1, 0.5])
@given(seeds)
def test_a_chains_subset_regret_is_bounded_by_its_logistic_regret(epsilon, error, seed):
    rng = np.random.default_rng(seed)
    logits, weights = rng.normal(size=(200, 4)), 2 * rng.normal(size=(4, 4))
    learned = logits + error * rng.normal(size=logits.shape)
    p, q = oracle.chain_table(logits, weights), oracle.chain_table(learned, weights)
    # The logistic regrets along a path, m times their average, add up to this divergence.
    divergence = (p * np.log(p / q)).sum(1)
    truth, model = (Chain(torch.tensor(z), torch.tensor(weights)) for z in (logits, learned))
    lost = regret(truth, SUBSET, decoders.EpsilonSearch(epsilon)(model)).numpy()
    assert (lost <= np.sqrt(2 * divergence) + epsilon + 1e-9).all()
    assert lost.max() > 0 or error < 0.5


def test_bad_arguments_are_refused():
    dist = Factorized(torch.zeros(2, 3))
    with pytest.raises(InputError, match=r"shape \[2, 3\]"):
        conditional_risk(dist, "f1", torch.zeros(3))
    with pytest.raises(InputError, match=r"holds 0\.5"):
        conditional_risk(dist, "f1", dist.marginals())
    with pytest.raises(InputError, match="needs `marginals`"):
        regret(Scores(torch.zeros(2, 3)), "hamming", torch.zeros(2, 3))
