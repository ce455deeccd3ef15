"""Pairwise inference at the sizes that the shared query tests do not reach."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

from mlchain import heads
from mlchain.distributions import Graph, Pairwise, PairwiseScores
from mlchain.distributions.graph import chow_liu_edges
from mlchain.distributions.links_approximate import ApproximateLinks
from mlchain.distributions.outcomes import Sampling
from mlchain.errors import InputError
from tests import oracle
from tests.problems import labels_problem, train


def problem(count, scale, rows=3, attractive=False):
    """Unary and pair scores, every label set, and every set's score."""
    rng = np.random.default_rng(count)
    unary, pairs = rng.normal(size=(rows, count)), np.triu(rng.normal(size=(count, count)), 1) / 2
    unary, pairs = (unary - 2, abs(pairs) / 2) if attractive else (unary, pairs)
    sets = (np.arange(2**count)[:, None] >> np.arange(count)[::-1] & 1).astype(float)
    scores = unary @ sets.T + np.einsum("si,si->s", sets @ pairs, sets)
    return torch.tensor(unary * scale), torch.tensor(pairs * scale), sets, scores * scale


def approximate(unary, pairs):
    dist = Pairwise(unary, pairs)
    dist.links = ApproximateLinks(dist.links.graph, dist.links.weights)
    return dist


@pytest.mark.parametrize(("count", "scale"), [(15, 1), (17, 300), (18, 10), (20, 1), (20, 100)])
def test_exact_inference_matches_enumeration(count, scale, device):
    unary, pairs, sets, scores = problem(count, scale)
    dist = Pairwise(unary.float().to(device), pairs.float().to(device))
    table = np.exp(scores - logsumexp(scores, 1, keepdims=True))
    assert dist.exact
    assert_allclose(dist.log_normaliser().cpu(), logsumexp(scores, 1), rtol=1e-5)
    assert_allclose(dist.marginals().cpu(), table @ sets, atol=1e-3)
    assert_array_equal(dist.top_sets(3).labels.cpu(), sets[np.argsort(-scores)[:, :3]])
    sized = [
        table[:, some] @ sets[some] for some in sets.sum(1) == np.arange(1, count + 1)[:, None]
    ]
    assert_allclose(dist.size_marginals().positive.cpu(), np.stack(sized, -1), atol=1e-3)


def test_gibbs_sampling_is_close_to_enumeration(device):
    unary, pairs, sets, scores = problem(13, 1, rows=8)
    dist = approximate(unary.to(device), pairs.to(device))
    marginals = oracle.softmax(scores) @ sets
    torch.manual_seed(0)
    assert_allclose(dist.marginals(Sampling(4096)).cpu(), marginals, atol=0.03)
    assert_allclose(dist.sample([4000]).mean(0).cpu(), marginals, atol=0.04)
    assert_allclose(dist.log_normaliser().cpu(), logsumexp(scores, 1), atol=0.3)


@pytest.mark.parametrize("attractive", [False, True])
@pytest.mark.parametrize("k", [1, 3])
def test_no_set_beats_a_search_by_more_than_its_gap(k, attractive, device):
    unary, pairs, _, scores = problem(13, 3, rows=300, attractive=attractive)
    labels, _, gap = approximate(unary.to(device), pairs.to(device)).top_sets(k)
    found = oracle.index_of(labels.cpu().numpy())
    last = np.take_along_axis(scores, found[:, -1:], 1)[:, 0]
    assert (found[:, 0] == scores.argmax(1)).mean() > 0.9
    np.put_along_axis(scores, found, -np.inf, 1)
    assert (scores.max(1) <= last + gap.cpu().numpy() + 1e-6).all()
    assert not (attractive and k == 1 and gap.any())


@pytest.mark.parametrize("linked", [0, 1])
def test_never_empty_gives_the_best_set_with_a_label(linked, device):
    unary, pairs, sets, _ = problem(8, 1, rows=100, attractive=True)
    dist = PairwiseScores(unary.to(device), linked * pairs.to(device))
    scores = dist.score_table(torch.tensor(sets, device=device)).cpu()
    assert not dist.argmax().any(1).all()
    dist.never_empty = True
    assert_array_equal(dist.argmax().cpu(), sets[1:][scores[:, 1:].argmax(1)])
    assert not dist.condition(torch.zeros(100, 8)).argmax().any()


def test_a_large_forest_is_the_product_of_its_trees():
    rng, sets, trees = np.random.default_rng(0), oracle.label_sets(5), 1000
    edges, columns = np.array([(0, 1), (1, 2), (1, 3), (3, 4)]), rng.permutation(5 * trees)
    unary, weights = rng.normal(size=(trees, 5)) * 3, rng.normal(size=(trees, 4)) * 3
    scores = unary @ sets.T + weights @ sets[:, edges].prod(-1).T
    graph = Graph(5 * trees, columns.reshape(trees, 5)[:, edges].reshape(-1, 2))
    shuffled = unary.reshape(1, -1)[:, columns.argsort()]
    dist = Pairwise(torch.tensor(shuffled), torch.tensor(weights.ravel()), graph)
    assert_allclose(dist.log_normaliser(), logsumexp(scores, 1).sum())
    assert_allclose(
        dist.marginals()[0, columns], (oracle.softmax(scores) @ sets).ravel(), atol=1e-9
    )
    assert_array_equal(dist.argmax()[0, columns], sets[scores.argmax(1)].ravel())


def test_chow_liu_finds_the_tree_that_made_the_labels():
    rng, edges = np.random.default_rng(0), [(0, 3), (3, 1), (3, 4), (4, 2)]
    y = np.zeros((3000, 5))
    y[:, 0] = rng.integers(2, size=3000)
    for parent, child in edges:
        y[:, child] = y[:, parent] != (rng.random(3000) < 0.2)
    y[rng.random(y.shape) < 0.2] = np.nan
    found = chow_liu_edges(torch.tensor(y)).tolist()
    assert set(map(frozenset, found)) == set(map(frozenset, edges))


@pytest.mark.parametrize(
    ("graph", "edges"), [("sequence", 23), ("tree", 23), ([[0, 5], [5, 2]], 2)]
)
def test_sparse_graphs_train_and_stay_exact(graph, edges):
    x, y = labels_problem(labels=24)
    predictor = train(x, y, model="crf", model_options={"graph": graph}, l2=1.0, max_epochs=2)
    assert predictor.distribution(x).exact
    assert predictor.model.head.label_weights.count_nonzero() == edges
    assert (predictor.predict(x) == y).mean() > 0.85


@pytest.mark.parametrize("graph", [[[0, 0]], [[0, 3]], [[0, 1], [1, 0]], [0, 1], "ring"])
def test_a_bad_graph_is_refused(graph):
    with pytest.raises(InputError, match="graph"):
        heads.PairwiseCRF(2, 3, graph)
