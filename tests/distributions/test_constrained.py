"""Known labels and rules against enumeration."""

from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given, settings, strategies
from numpy.testing import assert_allclose

from mlchain import decoders
from mlchain.distributions import Chain, Factorized, Rules, base
from mlchain.errors import InputError
from tests import oracle
from tests.examples import KINDS, chain, chain_of, example, ordered_hidden_chain, powerset_of, seeds

NAN = float("nan")
FULL_SUPPORT = [
    kind for kind in KINDS if not any(s in kind.__name__ for s in ("powerset", "condit", "constr"))
]


def random_rules(rng, count):
    """Settings, and which of all label sets obey them, for a draw that is not contradictory."""
    sets = oracle.label_sets(count)
    while True:
        order, hierarchy, allowed = rng.permutation(count).tolist(), {}, np.ones(len(sets), bool)
        for _ in range(rng.integers(count)):
            parent, child = (order[i] for i in sorted(rng.choice(count, 2, replace=False)))
            hierarchy.setdefault(parent, []).append(child)
            allowed &= sets[:, parent] >= sets[:, child]
        groups = [rng.permutation(count)[: rng.integers(2, 4)] for _ in range(rng.integers(3))]
        for group in groups:
            allowed &= sets[:, group].sum(1) <= 1
        least, most = int(rng.integers(4)), int(rng.integers(2, count + 1))
        allowed &= (sets.sum(1) >= least) & (sets.sum(1) <= most)
        if sets[allowed].any(0).all():
            return Rules(count, hierarchy, [g.tolist() for g in groups], least, most), allowed


def restricted(kind, seed, count, known_share, rows=4, **options):
    dist, table = example(kind, seed, count, rows, **options)
    rng = np.random.default_rng(seed)
    rules, allowed = random_rules(rng, count)
    dist, allowed = dist.constrain(rules), np.tile(allowed, (rows, 1))
    if known_share:
        truth = oracle.label_sets(count)[rng.choice(np.flatnonzero(allowed[0]), rows)]
        known = np.where(rng.random(truth.shape) < known_share, truth, NAN)
        dist, allowed = dist.condition(torch.tensor(known)), allowed & oracle.matches(table, known)
    table = table * allowed
    return dist, table / table.sum(1, keepdims=True), allowed


def picked(table, labels):
    return np.take_along_axis(table, oracle.index_of(labels.cpu()).reshape(len(table), -1), 1)


@pytest.mark.parametrize("kind", FULL_SUPPORT)
@settings(max_examples=8)
@given(seeds, strategies.integers(2, 6), strategies.sampled_from([0, 0.3]))
def test_queries_and_decoders_are_exact(kind, seed, count, share):
    dist, table, allowed = restricted(kind, seed, count, share)
    sets = oracle.label_sets(count)
    assert_allclose(dist.log_prob(torch.tensor(sets)[:, None]).exp().T, table, atol=1e-8)
    assert_allclose(dist.marginals(), table @ sets, atol=1e-8)
    first_on = torch.tensor([1.0] + [NAN] * (count - 1))
    assert_allclose(dist.log_prob(first_on).exp(), table @ sets[:, 0], atol=1e-8)
    assert_allclose(dist.top_sets(3, 4096).log_prob.exp(), -np.sort(-table)[:, :3], atol=1e-8)

    free = example(kind, seed, count, 4)[1] * oracle.matches(table, dist.known.numpy())
    beliefs = free / free.sum(1, keepdims=True)

    def costs(y, h):
        return (3 * y * (1 - h) + (1 - y) * h).sum(-1)

    for decoder, loss in [
        (decoders.MarginalMode(), oracle.hamming),
        (decoders.JointMode(), oracle.subset),
        (decoders.FMeasure(2), partial(oracle.f_loss, beta=2)),
        (decoders.MinimumRisk("jaccard"), oracle.jaccard_loss),
        (decoders.Costs(false_negative=3), costs),
    ]:
        prediction = decoder(dist)
        lowest = np.where(allowed, beliefs @ loss(sets[:, None], sets), np.inf).min(1)
        assert picked(allowed, prediction).all(), decoder
        assert_allclose(
            oracle.risk(beliefs, loss, prediction), lowest, atol=1e-7, err_msg=decoder.name
        )


OTHERS = [
    decoders.MarginalMode(),
    decoders.FMeasure(),
    decoders.LocalSearch(),
    decoders.Greedy(),
    decoders.EpsilonSearch(),
    decoders.TopK(2),
    decoders.Thresholds(0.05),
]


@pytest.mark.parametrize("kind", FULL_SUPPORT)
@pytest.mark.parametrize(("seed", "share"), [(0, 0), (2, 0.2)])
def test_past_twelve_labels_answers_are_allowed_and_gaps_honest(kind, seed, share, device):
    dist, table, allowed = restricted(kind, seed, 13, share, rows=2, device=device)
    labels, _, gap = dist.top_sets(2)
    found, missed = picked(table, labels), table.copy()
    np.put_along_axis(missed, oracle.index_of(labels.cpu()), 0, 1)
    assert (missed.max(1) <= found[:, -1] * gap.exp().cpu().numpy() * 1.001).all()
    assert picked(allowed, labels).all()
    for decoder in OTHERS:
        assert picked(allowed, decoder(dist)).all(), decoder
        assert decoder(dist[:0]).shape == (0, 13)
    assert picked(allowed, dist.sample((20,)).transpose(0, 1)).all()


@pytest.mark.parametrize("kind", [chain, ordered_hidden_chain])
@given(seeds, strategies.sampled_from([0, 0.3]))
def test_a_small_budget_gives_an_allowed_set_and_an_honest_gap(kind, seed, share):
    dist, table, allowed = restricted(kind, seed, 9, share, rows=8, scale=0.6)
    labels, _, gap = decoders.JointMode(budget=4).search(dist)
    assert picked(allowed, labels).all()
    assert (table.max(1) <= picked(table, labels)[:, 0] * gap.exp().numpy() + 1e-9).all()
    assert_allclose(picked(table, dist.argmax())[:, 0], table.max(1))


@pytest.mark.parametrize("kind", [chain, ordered_hidden_chain])
@settings(max_examples=10)
@given(seeds)
def test_the_search_with_known_labels_is_exact(kind, seed):
    dist, table = example(kind, seed, 8, scale=0.7)
    rng = np.random.default_rng(seed)
    known = np.where(rng.random((5, 8)) < rng.random((5, 1)), rng.integers(2, size=(5, 8)), NAN)
    table = table * oracle.matches(table, known)
    labels, log_prob, gap = dist.condition(torch.tensor(known)).top_sets(3, budget=256)
    assert_allclose(picked(table, labels) * log_prob.isfinite().numpy(), -np.sort(-table)[:, :3])
    assert (gap == 0).all()


def test_sampled_marginals_under_rules_are_close():
    dist, table = example(chain, 0, 13, scale=0.7)
    sets = oracle.sets_of(table)
    table = table * (sets.sum(1) <= 7) * (sets[:, 2] >= sets[:, 9])
    found = dist.constrain(Rules(13, {2: [9]}, at_most=7)).marginals()
    assert_allclose(found, table @ sets / table.sum(1, keepdims=True), atol=0.08)


def test_many_labels_and_rules_that_no_sample_obeys(monkeypatch):
    torch.manual_seed(0)
    rules = Rules(120, {j: [2 * j + 10, 2 * j + 11] for j in range(50)}, [[0, 1, 2]], exactly=12)
    dist = Chain(torch.randn(4, 120) - 6, torch.randn(120, 120) / 4).constrain(rules)
    whole = dist.argmax()
    for decoder in decoders.JointMode(), decoders.MarginalMode(), decoders.FMeasure():
        y = decoder(dist)
        assert (y.sum(1) == 12).all() and (y[:, :3].sum(1) <= 1).all()
        assert (y[:, :50] >= y[:, 10:110].view(4, 50, 2).amax(2)).all()
    monkeypatch.setattr(base, "CPU_CHUNK", 300)
    assert torch.equal(dist.argmax(), whole)


def test_exclusive_labels_give_the_likelier():
    dist = Factorized(torch.tensor([[0.6, 0.7]]).logit())
    dist = dist.constrain(Rules(["other", "a"], exclusive=[["other", "a"]]))
    assert decoders.JointMode()(dist).tolist() == decoders.MarginalMode()(dist).tolist() == [[0, 1]]


@pytest.mark.parametrize("build", [chain_of, powerset_of])
def test_at_least_one_label_gives_the_best_set_and_not_a_repair(build):
    dist = build({"00": 0.40, "10": 0.28, "11": 0.32}, 2).constrain(Rules(2, at_least=1))
    labels, log_prob, gap = decoders.JointMode().search(dist)
    assert labels.tolist() == [[1, 1]] and gap == 0
    assert_allclose(log_prob.exp(), [0.32 / 0.6], atol=1e-6)


def test_a_large_enough_set_is_found_where_adding_the_best_label_blocks_it():
    dist = Factorized(torch.tensor([[9.0, -1, -1]]))
    assert dist.constrain(Rules(3, None, [[0, 1], [0, 2]], 2)).argmax().tolist() == [[0, 1, 1]]


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"at_least": 3, "at_most": 2}, "contradict"),
        ({"exactly": 4}, "contradict"),
        ({"hierarchy": {"a": ["b"], "b": ["a"]}}, "cycle"),
        ({"hierarchy": {"a": ["b"]}, "exclusive": [["a", "b"]]}, "'b' and its parents"),
        ({"hierarchy": {"a": ["b"]}, "at_most": 1}, "'b' and its parents"),
        ({"exclusive": [["a", "b", "c"]], "at_least": 2}, "contradict"),
        ({"exclusive": ["a", "b"]}, "two labels or more"),
        ({"exclusive": [["a", "d"]]}, "Unknown label"),
        ({"at_most": -1}, "whole number"),
    ],
)
def test_contradictory_rules_are_refused(rules, message):
    with pytest.raises(InputError, match=message):
        Factorized(torch.zeros(1, 3)).constrain(Rules(list("abc"), **rules))


def test_known_labels_that_break_the_rules_are_refused():
    dist = Factorized(torch.zeros(2, 3)).constrain(Rules(3, {0: [1]}))
    with pytest.raises(InputError, match="row 1 break the rules"):
        dist.condition(torch.tensor([[1, 1, NAN], [0, 1, NAN]]))
    with pytest.raises(InputError, match="no label set was found"):
        powerset_of({"00": 0.5, "11": 0.5}, 2).constrain(Rules(2, exactly=1)).argmax()


@pytest.mark.parametrize(
    "rules", [{"at_least": 11}, {"at_most": 2}, {"exclusive": [list(range(9))]}]
)
def test_marginals_under_rules_that_are_seldom_obeyed(rules):
    dist, table = example(chain, 0, 14)
    rules, sets = Rules(14, **rules), oracle.sets_of(table)
    table = table * rules.allows(torch.tensor(sets)).numpy()
    expected = table @ sets / table.sum(1, keepdims=True)
    assert_allclose(dist.constrain(rules).marginals(), expected, atol=0.1)
