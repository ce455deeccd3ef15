"""Filter trees, Searn and chains on predicted labels, against plain recursions."""

import numpy as np
import pytest
import torch
from hypothesis import given, strategies
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression

from mlchain.distributions import LevelPolicy, NodePolicy
from mlchain.errors import InputError
from mlchain.losses import PredictedLabels, Searn, Tournament, decisions
from tests import oracle
from tests.decoders.test_decoders import SMALL_CASES
from tests.examples import example, ordered_hidden_chain, seeds
from tests.problems import constant_feature, labels_problem, train

TASK_LOSSES = {"subset_zero_one": oracle.subset, "hamming": oracle.hamming, "f1": oracle.f_loss}
every_task_loss = pytest.mark.parametrize("name", TASK_LOSSES)
few_labels = strategies.integers(1, 4)


def node_of(prefix):
    return int("1" + "".join(str(int(bit)) for bit in prefix), 2) - 1


def winner(scores, prefix):
    prefix = list(prefix)
    while node_of(prefix) < len(scores):
        prefix.append(int(scores[node_of(prefix)] > 0))
    return np.array(prefix)


def gain(loss, scores, prefix, y):
    return loss(y, winner(scores, [*prefix, 0])) - loss(y, winner(scores, [*prefix, 1]))


def prefixes(count):
    return [prefix for level in range(count) for prefix in oracle.label_sets(level)]


def policies(seed, count, scale=1.5, device="cpu"):
    chain, _ = example(ordered_hidden_chain, seed, count, scale=scale, device=device)
    by_level = LevelPolicy(chain.tree, chain.order)
    y = np.random.default_rng(seed).integers(0, 2, (5, count)).astype(float)
    return [by_level, NodePolicy(by_level.node_scores(), chain.order)], y


@every_task_loss
@pytest.mark.parametrize("scale", [1.5, 300])
@given(seeds, few_labels)
def test_examples_follow_the_recursion(name, scale, seed, count):
    dists, y = policies(seed, count, scale)
    loss, scores, truth = TASK_LOSSES[name], dists[1].by_node.numpy(), y[:, dists[1].order.tolist()]
    every = np.array(
        [[gain(loss, s, p, t) for p in prefixes(count)] for s, t in zip(scores, truth, strict=True)]
    )
    for dist in dists:
        assert_array_equal(dist.to_places(dist.argmax()), [winner(row, []) for row in scores])
        assert_allclose(Tournament(name, condensed=False).freeze(dist, y).gains, every, atol=1e-9)
        for surrogate in Tournament(name, condensed=True), Searn(name):
            gains, paths = surrogate.freeze(dist, y)
            nodes = [[[node_of(path[:j]) for j in range(count)] for path in row] for row in paths]
            expected = np.take_along_axis(every[:, None], np.array(nodes), 2)
            assert_allclose(gains, expected / paths.shape[1], atol=1e-9)


def test_which_paths_are_trained(device):
    (dist, _), y = policies(0, 6, device=device)
    truth, own = dist.to_places(dist.as_targets(y)), dist.to_places(dist.argmax())
    assert not torch.equal(truth, own)
    assert torch.equal(Tournament("f1").freeze(dist, y).paths, torch.stack([truth, own], 1))
    assert torch.equal(Searn(truth_share=1).freeze(dist, y).paths[:, 0], truth)
    assert torch.equal(Searn(truth_share=0).freeze(dist, y).paths[:, 0], own)
    assert torch.equal(PredictedLabels().freeze(dist, y).paths[:, 0], own)


@given(seeds, few_labels, strategies.sampled_from([*TASK_LOSSES, "any costs"]))
def test_the_regret_bound(seed, count, name):
    rng = np.random.default_rng(seed)
    sets, p = oracle.label_sets(count), rng.dirichlet(np.full(2**count, 0.5))
    costs = TASK_LOSSES.get(name, lambda *_: rng.random((len(p), len(p))))(sets[:, None], sets)
    loss = Tournament(lambda y, h: torch.tensor(costs[oracle.index_of(y), oracle.index_of(h)]))
    for scores in rng.normal(size=(10, len(p) - 1)):
        dist = NodePolicy(torch.tensor(scores).expand(len(p), -1))
        gains = loss.freeze(dist, sets).gains.numpy()
        errors = [p @ (abs(gains) * ((gains > 0) != bit)) for bit in (False, True)]
        weighted_regrets = np.where(scores > 0, errors[1], errors[0]) - np.minimum(*errors)
        regret = (p @ costs)[oracle.index_of(dist.argmax()[0])] - (p @ costs).min()
        assert regret <= weighted_regrets.sum() + 1e-9
        if count == 1:
            assert regret == pytest.approx(weighted_regrets.sum())
        if name == "subset_zero_one":
            assert abs(gains).sum(1).max() <= count
            assert regret <= count * weighted_regrets.sum() / (p @ abs(gains)).sum() + 1e-9


def predicted(counts, **choices):
    x, y = constant_feature(counts)
    return "".join(map(str, train(x, y, **choices).predict(x[:1])[0]))


@pytest.mark.parametrize("classifiers", ["node", "level"])
def test_a_filter_tree_finds_the_mode_that_a_greedy_chain_misses(classifiers):
    tree = {"00": 40, "10": 24, "11": 36}
    assert predicted(tree, model="pcc", decoder="greedy") == "11"
    assert predicted(tree, model="filter_tree", model_options={"classifiers": classifiers}) == "00"


def test_the_shared_classifier_finds_it_too():
    tree, options = {"00": 40, "10": 24, "11": 36}, {"classifiers": "shared"}
    assert predicted(tree, model="filter_tree", model_options=options) == "00"


@every_task_loss
@pytest.mark.parametrize(("table", "marginal", "joint", "f_measure"), SMALL_CASES)
def test_a_filter_tree_finds_the_bayes_prediction(name, table, marginal, joint, f_measure):
    counts = {bits: round(500 * p) for bits, p in table.items()}
    best = {"subset_zero_one": joint, "hamming": [marginal], "f1": [f_measure]}[name]
    assert predicted(counts, model="filter_tree", loss_options={"task_loss": name}, l2=1.0) in best


def test_training_equals_fitting_one_node_at_a_time_from_the_leaves():
    x, y = labels_problem(rows=150, labels=3)
    y = abs(y - (np.random.default_rng(0).random(y.shape) < 0.2))
    scores = np.zeros((len(y), 7))
    for prefix in reversed(prefixes(3)):
        gains = np.array(
            [gain(oracle.f_loss, s, prefix, t) for s, t in zip(scores, y, strict=True)]
        )
        node = LogisticRegression(tol=1e-8).fit(x, gains > 0, sample_weight=abs(gains))
        scores[:, node_of(prefix)] = node.decision_function(x)
    tree = train(
        x, y, model="filter_tree", loss_options={"task_loss": "f1"}, l2=1.0, standardize=False
    )
    assert_allclose(tree.distribution(x).by_node, scores, atol=0.02)


def test_training_on_predicted_labels_equals_fitting_one_label_at_a_time():
    x, y = labels_problem(rows=150, labels=3)
    inputs = x
    for column in y.T:
        inputs = np.c_[inputs, LogisticRegression(tol=1e-8).fit(inputs, column).predict(inputs)]
    chain = train(x, y, model="predicted_chain", l2=1.0, standardize=False)
    assert_array_equal(chain.predict(x), inputs[:, -3:])
    assert (train(x, y, decoder="greedy", l2=1.0).predict(x) != inputs[:, -3:]).any()


def test_searn_learns_its_task_loss():
    tree = {"00": 40, "10": 24, "11": 36}
    assert predicted(tree, model="searn", loss_options={"task_loss": "hamming"}) == "10"
    assert predicted(tree, model="searn", loss_options={"task_loss": "f1"}) == "11"


def test_sampling_levels_keeps_the_gains_unbiased(monkeypatch):
    (dist, _), y = policies(1, 6)
    exact = Tournament("f1").freeze(dist, y).gains
    monkeypatch.setattr(decisions, "ROLLED_OUT_LEVELS", 3)
    torch.manual_seed(0)
    rows = torch.arange(5).repeat(20_000)
    sampled = Tournament("f1").freeze(dist[rows], y[rows]).gains
    assert (sampled != 0).sum(-1).max() == 3
    assert_allclose(sampled.unflatten(0, (-1, 5)).mean(0), exact, rtol=0.15, atol=1e-9)


@pytest.mark.parametrize("model", ["filter_tree", "searn", "predicted_chain"])
def test_gaps_are_left_out_and_no_probability_is_claimed(model):
    x, y = constant_feature({"11": 30, "1?": 50, "00": 10})
    predictor = train(x, y, model=model, model_options={"classifiers": "level"}, l2=1.0)
    assert predictor.predict(x[:1]).tolist() == [[1, 1]]
    with pytest.raises(InputError, match="predict_proba needs"):
        predictor.predict_proba(x)


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"model_options": {"classifiers": "node"}}, "at most 12 labels"),
        ({"model_options": {"classifiers": "levels"}}, "Did you mean level"),
        ({"loss_options": {"condensed": False}}, "at most 12 labels"),
        ({"loss_options": {"task_loss": lambda y, h: (y - h).sum(-1) / 0}}, "not finite"),
        ({"loss": "logistic"}, "needs `log_prob`"),
        ({"model": "pcc", "loss": "searn"}, "needs `roll_out`"),
    ],
)
def test_refusals(choices, message):
    with pytest.raises(InputError, match=message):
        train(*labels_problem(labels=13), **{"model": "filter_tree"} | choices)
