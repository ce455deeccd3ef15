"""The structured losses against enumeration, and the lecture's reductions to binary relevance."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from mlchain import losses
from mlchain.adapters.graph_cut import best_sets
from mlchain.distributions import Factorized, Pairwise, Scores
from mlchain.training.stages import Stages
from tests import oracle
from tests.examples import chain, example, factorized, pairwise, pairwise_forest
from tests.problems import labels_problem, train

MARGINS = [
    (None, lambda y, h: (y != h).sum(-1)),
    ("hamming", oracle.hamming),
    ("f1", oracle.f_loss),
    (lambda y, h: (y - h).relu().sum(-1) ** 2, lambda y, h: (y > h).sum(-1) ** 2),
]


@pytest.mark.parametrize("kind", [factorized, chain, pairwise, pairwise_forest])
@pytest.mark.parametrize(("margin", "cost"), MARGINS)
def test_margin_losses_match_enumeration(kind, margin, cost, device):
    dist, table = example(kind, 0, 5, rows=20, device=device)
    y = np.random.default_rng(0).integers(2, size=(20, 5)).astype(float)
    scores = np.log(table) - np.log(table[range(20), oracle.index_of(y)])[:, None]
    scores += cost(y[:, None], oracle.label_sets(5))
    for loss, expected in [
        (losses.StructuredHinge, scores.max(1)),
        (losses.SoftmaxMargin, np.logaddexp.reduce(scores, 1)),
    ]:
        found = loss(margin, reduction="none")(dist, torch.tensor(y))
        assert_allclose(found.cpu(), expected, atol=1e-6)


def test_without_pairs_a_crf_is_logistic_br_and_an_ssvm_is_hinge_br():
    torch.manual_seed(0)
    unary, y = torch.randn(9, 30), torch.randint(2, (9, 30)).float()
    dist = Pairwise(unary, torch.zeros(30, 30))
    assert_allclose(losses.Logistic()(dist, y), losses.Logistic()(Factorized(unary), y), 1e-5)
    hinge = (1 - unary * (2 * y - 1)).relu().sum(1).mean()
    for scores in dist, Scores(unary):
        assert_allclose(losses.StructuredHinge()(scores, y), hinge, 1e-5)


def test_graph_cuts_find_the_best_set():
    rng, sets = np.random.default_rng(0), oracle.label_sets(9)
    unary, pairs = rng.normal(size=(50, 9)) - 2, np.triu(rng.random((9, 9)), 1)
    best = (unary @ sets.T + (sets @ pairs * sets).sum(1)).argmax(1)
    assert_allclose(best_sets(torch.tensor(unary), torch.tensor(pairs + pairs.T)), sets[best])


def with_gaps(rows, count):
    rng = np.random.default_rng(1)
    y = np.where(rng.random((rows, count)) < 0.3, np.nan, rng.integers(2, size=(rows, count)))
    return y, (oracle.label_sets(count) != 1 - y[:, None]).all(-1)


@pytest.mark.parametrize("kind", [factorized, chain, pairwise, pairwise_forest])
@pytest.mark.parametrize("margin", ["hamming", "f1"])
def test_unobserved_labels_are_maximised_or_summed_out(kind, margin, device):
    dist, table = example(kind, 0, 5, rows=20, device=device)
    (y, agrees), sets = with_gaps(20, 5), oracle.label_sets(5)
    truth, rivals = np.nan_to_num(y)[:, None], sets * ~np.isnan(y)[:, None]
    wrong = (truth != rivals).sum(-1) / (~np.isnan(y)).sum(1, keepdims=True).clip(1)
    scores = np.log(table) + (wrong if margin == "hamming" else oracle.f_loss(truth, rivals))
    for loss, join in (losses.StructuredHinge, np.maximum), (losses.SoftmaxMargin, np.logaddexp):
        expected = join.reduce(scores, 1) - join.reduce(np.where(agrees, np.log(table), -np.inf), 1)
        found = loss(margin, reduction="none")(dist, torch.tensor(y))
        assert_allclose(found.cpu(), expected, atol=1e-6)


@pytest.mark.parametrize("kind", [factorized, chain, pairwise, pairwise_forest])
@pytest.mark.parametrize("gaps", [False, True])
def test_pseudo_likelihood_matches_enumeration(kind, gaps, device):
    dist, table = example(kind, 0, 5, rows=20, device=device)
    y = with_gaps(20, 5)[0] if gaps else np.nan_to_num(with_gaps(20, 5)[0])
    agrees = oracle.label_sets(5) != 1 - y[:, None]
    others = np.stack([(table * np.delete(agrees, i, -1).all(-1)).sum(1) for i in range(5)])
    expected = np.log(others / (table * agrees.all(-1)).sum(1)).sum(0)
    found = losses.PseudoLikelihood("none")(dist, torch.tensor(y))
    assert_allclose(found.cpu(), expected, atol=1e-6)


@pytest.mark.parametrize("model", ["crf", "ssvm", "sml"])
def test_large_graphs_learn_with_gaps_and_say_that_they_are_approximate(model, capsys):
    x, y = labels_problem(labels=22)
    partial = y.copy()
    partial[::3, ::4] = np.nan
    predictor = train(x, partial, Stages(progress=True), model=model, l2=3.0, max_epochs=5)
    assert "approximate" in capsys.readouterr().out
    assert (predictor.predict(x) == y).mean() > 0.85
