"""The tree's fit and search, against scikit-learn and a float64 walk down every path."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings, strategies
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression

from mlchain import decoders, heads
from mlchain.errors import InputError
from mlchain.label_tree.lookup import Lookup
from tests.examples import seeds
from tests.problems import labels_problem


def grown(x, y, kind=heads.LabelTree, **options):
    torch.manual_seed(0)
    x, y = (torch.tensor(part, dtype=torch.float32) for part in (x, y))
    return kind(x.shape[1], **kind.prepare(x, y, **options)), x


def walked(tree, x):
    """Each label's product of probabilities along its path."""
    children, labels = tree.children_of.numpy(), tree.num_labels
    weights = np.zeros((len(children) * x.shape[1], children.shape[1]))
    weights[tree.lookup.keys[:-2]] = tree.weights[:-1]
    weights, result = weights.reshape(len(children), x.shape[1], -1), np.zeros((len(x), labels))

    def descend(node, reached):
        logits = x @ weights[node] + tree.bias[node].double().numpy()
        steps = softmax(logits, 1) if tree.exclusive else expit(logits)
        for child, step in zip(children[node], steps.T, strict=True):
            if child >= labels:
                descend(child - labels, reached * step)
            elif child >= 0:
                result[:, child] = reached * step

    descend(0, np.ones(len(x)))
    return result


def below(tree, node):
    children = [child for child in tree.children_of[node].tolist() if child >= 0]
    count = tree.num_labels
    return [y for c in children for y in ([c] if c < count else below(tree, c - count))]


@settings(max_examples=15, deadline=None)
@given(seeds, strategies.integers(1, 30), strategies.integers(2, 5), strategies.booleans())
def test_marginals_and_a_wide_beam_are_exact(seed, labels, arity, nested):
    x, y = labels_problem(rows=30, labels=labels, seed=seed)
    hierarchy = {"group": [0, "inner"], "inner": list(range(1, labels // 2))} if nested else None
    head, rows = grown(x, y, arity=arity, l2=1.0, hierarchy=hierarchy)
    exact = walked(head.tree, x)
    assert sorted(below(head.tree, 0)) == list(range(labels))
    assert head.tree.children_of.shape[1] <= arity
    assert_allclose(head(rows).marginals(), exact, atol=1e-5)
    values, indices = head(rows).top_labels(4, width=labels)
    assert_allclose(values, -np.sort(-exact)[:, :4], atol=1e-5)
    assert_allclose(values, np.take_along_axis(exact, indices.numpy(), 1), atol=1e-5)
    values, indices = head(rows).top_labels(4, width=1)
    assert_allclose(values, np.take_along_axis(exact, indices.numpy(), 1), atol=1e-5)
    assert (indices.sort().values.diff() > 0).all()


def prior_deviations(x, targets, weight, share):
    """The root of each weight's prior variance, `[features, children]`."""
    covariance = np.cov(x.T, targets.T, aweights=weight)[: x.shape[1]]
    variance = covariance.diagonal()
    own = np.abs(covariance[:, x.shape[1] :]) / np.sqrt(variance)[:, None]
    own /= np.average(own, 0, variance)
    return np.sqrt(1 - share + share * (own + own.mean(1, keepdims=True)) / 2)


@pytest.mark.parametrize("relevance", [0, 0.8])
def test_each_node_is_a_logistic_regression_on_the_rows_below_it(relevance):
    x, y = labels_problem(rows=300, labels=6)
    y *= np.random.default_rng(0).random(y.shape) < 0.4
    weight = np.random.default_rng(1).uniform(0.5, 2, 300)
    groups = {"a": [0, 2, 4], "b": [1, 3, 5]}
    options = {"hierarchy": groups, "l2": 8.0, "prune": 0, "relevance": relevance}
    head, rows = grown(x, y, weight=torch.tensor(weight), **options)

    def regressions(targets, some):
        scales = prior_deviations(x[some], targets[some], weight[some], relevance)
        for target, scale in zip(targets.T, scales.T, strict=True):
            model = LogisticRegression(C=1 / 8, tol=1e-8)
            model.fit(x[some] * scale, target[some], weight[some])
            yield model.predict_proba(x * scale)[:, 1]

    reached = np.column_stack([y[:, members].any(1) for members in groups.values()])
    upper = regressions(reached, slice(None))
    for members, some, p in zip(groups.values(), reached.T, upper, strict=True):
        expected = np.array(list(regressions(y[:, members], some))) * p
        assert_allclose(head(rows).marginals()[:, members], expected.T, atol=3e-3)


def test_one_node_of_classes_is_a_softmax_regression():
    x, y = labels_problem(rows=200, labels=2)
    classes = y @ [[1], [2]]
    head, rows = grown(x, classes, heads.ClassTree, l2=2.0, prune=0, relevance=0)
    expected = LogisticRegression(C=0.5, tol=1e-8).fit(x, classes[:, 0]).predict_proba(x)
    assert_allclose(head(rows).marginals()[:, 0], expected, atol=3e-3)


@pytest.mark.parametrize("options", [{"codes": "binary"}, {"arity": 3}])
def test_class_probabilities_sum_to_one_along_the_codes(options, device):
    x = np.eye(11).repeat(4, 0)
    classes = x.argmax(1)[:, None]
    head, rows = grown(x, classes, heads.ClassTree, l2=0.01, **options)
    exact, tree = walked(head.trees[0], x), head.trees[0]
    if "codes" in options:  # the first binary digit of 0 to 10
        assert [below(tree, node) for node in (1, 2)] == [list(range(8)), [8, 9, 10]]
    dist = head.to(device)(rows.to(device))
    assert_allclose(exact.sum(1), 1)
    assert_allclose(dist.marginals()[:, 0].cpu(), exact, atol=1e-5)
    assert_array_equal(dist.top_classes(2).indices[:, :1].cpu(), classes)
    assert_array_equal(dist[5:9].argmax().cpu(), classes[5:9])


def test_the_best_of_very_many_classes_is_found_without_scoring_them_all():
    classes = np.arange(5000)[:, None]
    x = np.hstack([np.eye(80)[classes[:, 0] // 64], np.eye(64)[classes[:, 0] % 64]])
    head, rows = grown(x, classes, heads.ClassTree, l2=0.01)
    dist = head(rows[::50])
    assert (decoders.JointMode()(dist).numpy() == classes[::50]).mean() > 0.9
    assert "logits" not in vars(dist)


def test_clusters_are_balanced_and_keep_like_labels_together():
    random = np.random.default_rng(0)
    topic = random.permutation(64) // 8
    x = (random.random((640, 320)) < 0.3) * (np.arange(320) // 40 == np.tile(topic, 10)[:, None])
    tree = grown(x, np.tile(np.eye(64), (10, 1)), arity=8, l2=1.0)[0].tree
    groups = [topic[below(tree, node)] for node in range(1, 9)]
    assert tree.levels == [1, 8]
    assert [len(group) for group in groups] == [8] * 8
    assert np.mean([np.bincount(group).max() / 8 for group in groups]) > 0.8


def test_a_search_is_lazy_and_a_row_does_not_depend_on_its_batch(device):
    x, y = labels_problem(rows=60, labels=40)
    head, rows = grown(x, y, arity=4, l2=1.0, beam_width=2)
    dist = head.to(device)(rows.to(device).to_sparse())
    whole = dist.top_labels(2)
    assert "logits" not in vars(dist)
    for some in slice(7, 8), slice(0), slice(3, 40, 5), torch.tensor([9, 2, 9], device=device):
        assert dist[some].top_labels(2).indices.equal(whole.indices[some])


def test_relevance_finds_a_few_telling_words_among_many():
    random = np.random.default_rng(0)
    x = random.random((1200, 400)) < 0.1
    y = x[:, :6] ^ (random.random((1200, 6)) < 0.02)

    def error(**options):
        head = grown(x[:200], y[:200], **options)[0]
        return np.square(head(torch.tensor(x[200:]).float()).marginals().numpy() - y[200:]).mean()

    assert error() < 0.8 * error(relevance=0)


def test_a_row_of_few_words_stays_shorter_than_the_others():
    x = np.vstack([np.tile(np.eye(20), 6), np.zeros(120)])
    head, _ = grown(x, x[:, :2], l2=1.0)
    rows = head.tree.rows(torch.tensor(np.tri(120)[[0, 5, 119]]))
    squares = np.add.reduceat(rows.values.square().numpy(), rows.offsets[:-1].numpy())
    words = np.array([1, 6, 120])
    assert_allclose(squares, words / (words + 0.4 * 6), 1e-5)


def test_the_penalty_follows_the_noise():
    x, y = labels_problem(rows=300, features=20)
    clean, noisy = (grown(x, labels)[0].tree.penalties[0] for labels in (y, y[::-1].copy()))
    assert noisy > 30 * clean


def test_a_parent_is_on_with_its_children_and_never_less_likely():
    x, y = labels_problem(rows=100, labels=4)
    y[:, 0] = 0
    hierarchy = {"animal": ["dog", "cat", "unused"], "empty": ["nothing"]}
    head, rows = grown(x, y, hierarchy=hierarchy, names=["animal", "dog", "cat", "car"], l2=1.0)
    p = head(rows).marginals()
    assert (p[:, :1] >= p[:, 1:3]).all()
    assert float(p[:, 0].mean()) == pytest.approx(y[:, 1:3].any(1).mean(), abs=0.01)
    assert head.counts[0] == y[:, 1:3].any(1).sum()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hierarchy": {"a": [0], "b": [0]}}, "below both"),
        ({"hierarchy": {0: [1], 1: [0]}}, "cycle"),
        ({"hierarchy": {"a": ["b"]}}, "No child"),
        ({"hierarchy": {"a": [0, {"b": [1]}]}}, "an entry of its own"),
        ({"relevance": "auto"}, "model.relevance must be"),
        ({"hierarchy": {"a": {"b": [0]}}}, "as a list"),
        ({"hierarchy": [0, 1]}, "Write model.hierarchy"),
        ({"arity": 1}, "model.arity"),
        ({"codes": "binry"}, "Did you mean binary"),
        ({"prune": -1}, "model.prune"),
        ({"relevance": 1}, "model.relevance"),
        ({"beam": 3}, "model.beam_width"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        grown(*labels_problem(), **options)


@settings(max_examples=10, deadline=None)
@given(seeds, strategies.sampled_from([1, 2**22, 2**40]))
def test_lookup_agrees_with_a_dict(seed, stride):
    random = np.random.default_rng(seed)
    every = np.unique(random.integers(40, size=200) * stride + random.integers(9, size=200))
    keys = every[random.random(len(every)) < 0.5]
    places = {key: place for place, key in enumerate(keys)}
    found = Lookup(torch.tensor(keys), 40 * stride + 9)(torch.tensor(every))
    assert found.tolist() == [places.get(key, len(keys)) for key in every]


@pytest.mark.parametrize(("unit", "offset"), [(1e-6, 0), (1e6, 0), (1, 100)])
def test_the_features_units_and_origin_do_not_matter(unit, offset):
    x, y = labels_problem(rows=200, labels=9)
    plain, moved = (grown(rows, y, arity=3) for rows in (x, x * unit + offset))
    same = plain[0](plain[1]).argmax() == moved[0](moved[1]).argmax()
    assert same.float().mean() > 0.95
