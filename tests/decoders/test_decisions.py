"""Costs, thresholds, abstention, calibration and conformal guarantees."""

from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given, strategies
from numpy.testing import assert_allclose, assert_array_equal

from mlchain import decoders
from mlchain.distributions import Calibration, Chain, Factorized, Gaussian, Points, Rules, Scores
from mlchain.errors import InputError
from tests import oracle
from tests.examples import chain, example, label_counts, mixture, ordered_hidden_chain, seeds

NAN = float("nan")


def independent(p):
    return Factorized(torch.as_tensor(p, dtype=torch.float64).logit())


@given(seeds, label_counts)
def test_costs_and_top_k_are_best_for_their_losses(seed, count):
    dist, table = example(chain, seed, count)
    wrong, missed = np.random.default_rng(seed).random((2, count))

    def loss(y, h):
        return (wrong * h * (1 - y) + missed * y * (1 - h)).sum(-1)

    prediction = decoders.Costs(wrong.tolist(), missed.tolist())(dist)
    assert_allclose(oracle.risk(table, loss, prediction), oracle.bayes_risk(table, loss))
    p = table @ oracle.sets_of(table)
    assert_allclose((decoders.TopK(2)(dist).numpy() * p).sum(1), np.sort(p)[:, -2:].sum(1))


def test_top_k_under_rules_is_the_best_allowed_set():
    dist = independent([[0.9, 0.8, 0.1, 0.5]]).constrain(Rules(4, {2: [1]}, [[0, 3]]))
    assert decoders.TopK(2)(dist).tolist() == [[1, 0, 1, 0]]
    assert decoders.TopK(3)(dist).tolist() == [[1, 1, 1, 0]]


def test_a_tuned_threshold_separates_tiny_scores(device):
    dist = independent(torch.tensor([[0.0011], [0.0012], [0.0013], [0.9]], device=device))
    y = torch.tensor([[0.0], [0], [1], [1]])
    assert decoders.Thresholds().fit(dist, y)(dist).tolist() == y.tolist()


@given(seeds, strategies.sampled_from(["macro", "micro"]), strategies.sampled_from([1, 2]))
def test_on_few_rows_no_thresholds_beat_the_tuned_ones(seed, average, beta):
    rng = np.random.default_rng(seed)
    p = rng.integers(1, 6, (12, 2)) / 6  # with ties
    y = np.where(rng.random(p.shape) < 0.2, NAN, rng.random(p.shape) < p)
    y[0] = 1

    def loss(h):
        truth, chosen = np.nan_to_num(y).T, (h * ~np.isnan(y)).T
        if average == "micro":
            truth, chosen = truth.ravel(), chosen.ravel()
        return oracle.f_loss(truth, chosen, beta).mean()

    tuned = decoders.Thresholds(average=average, beta=beta).fit(independent(p), torch.tensor(y))
    best = min(
        loss(p > cuts)
        for cuts in product(np.arange(0.5, 6) / 6, repeat=2)
        if average == "macro" or cuts[0] == cuts[1]
    )
    assert loss(tuned(independent(p)).numpy()) == pytest.approx(best)


def test_smoothing_helps_rare_labels_on_new_rows():
    torch.manual_seed(0)
    dist = Factorized(torch.randn(6200, 60) * 1.5 - 4.5)
    y, new = dist.sample(), slice(200, None)
    raw = [
        decoders.Thresholds().fit(dist[:49], y[:49]),
        decoders.Thresholds().fit(dist[:50], y[:50]),
    ]
    plain, smooth = (oracle.f_loss(y[new].numpy().T, d(dist[new]).numpy().T).mean() for d in raw)
    assert smooth < plain - 0.03


@given(seeds, label_counts)
def test_abstention_follows_the_expected_loss(seed, count):
    dist, table = example(chain, seed, count)
    p = table @ oracle.sets_of(table)
    assert_array_equal(
        decoders.Abstain(0.3)(dist), np.where(np.minimum(p, 1 - p) > 0.3, NAN, p > 0.5)
    )
    rows = decoders.Abstain(0.3, "row", "f1")(dist).isnan()
    assert_array_equal(
        rows, np.repeat(oracle.bayes_risk(table, oracle.f_loss)[:, None] > 0.3, count, 1)
    )


def test_calibration_recovers_a_distorted_chain(device):
    torch.manual_seed(0)
    logits, weights, order = torch.randn(3000, 4), torch.randn(4, 4), torch.tensor([2, 0, 3, 1])
    true = Chain(logits.to(device), weights.to(device), order.to(device))
    wrong = Chain(3 * true.logits + 1, 3 * weights.to(device), true.order)
    y = true.sample()
    y[::3, 1] = NAN
    assert (wrong.marginals() - true.marginals()).abs().mean() > 0.1
    assert (Calibration.fit(wrong, y)(wrong).marginals() - true.marginals()).abs().mean() < 0.015
    scores = Scores(true.marginals().logit() * 5)
    assert (Calibration.fit(scores, y)(scores).marginals() - true.marginals()).abs().mean() < 0.02


def test_calibration_acts_on_columns_and_its_identity_changes_nothing():
    dist, _ = example(ordered_hidden_chain, 0, 4)
    flat = Calibration(torch.tensor([1.0, 0, 1, 1]), torch.tensor([0.0, 2, 0, 0]))(dist)
    assert_allclose(flat.marginals()[:, 1], 1 / (1 + np.exp(-2)))
    dist, table = example(mixture, 0, 4)
    assert_allclose(Calibration(torch.ones(4), torch.zeros(4))(dist).log_prob_table().exp(), table)


def mean_over_splits(decoder, dist, y, measure, held=99, splits=200):
    """The mean of `measure(fitted, new rows, their targets)`, and three of its standard errors."""
    found = []
    for _ in range(splits):
        old, new = torch.randperm(len(y))[: held + 100].split([held, 100])
        found.append(
            float(measure(decoder.fit(dist[old], y[old]), dist[new], y[new]).double().mean())
        )
    return np.mean(found), 3 * np.std(found) / splits**0.5


@pytest.fixture
def wrong_model():
    torch.manual_seed(0)
    logits = torch.randn(20_000, 5) * 2
    return Factorized(2 * logits + 1), Chain(logits, torch.randn(5, 5)).sample()


def test_sets_of_label_sets_cover_at_their_level(wrong_model):
    def listed(fitted, dist, y):
        sets, complete = fitted.search(dist)
        found = (sets == y[:, None]).all(-1).any(-1)
        assert complete.all() and torch.equal(found, fitted.covers(dist, y))
        return found

    coverage, error = mean_over_splits(decoders.ConformalSets(0.8), *wrong_model, listed)
    assert abs(coverage - 0.8) < error < 0.015


def test_a_cut_list_of_sets_says_so(wrong_model):
    dist, y = wrong_model[0][:500], wrong_model[1][:500]
    whole, cut = (decoders.ConformalSets(0.7, most=n).fit(dist, y).search(dist) for n in (32, 8))
    sizes = (~whole.labels[..., 0].isnan()).sum(1)
    assert torch.equal(cut.complete, sizes <= 8) and 0 < cut.complete.sum() < 500


@pytest.mark.parametrize("rules", [None, Rules(5, {0: [1, 2]})])
def test_recall_is_controlled(wrong_model, rules):
    def recall(fitted, dist, y):
        return ((fitted(dist) * y).sum(1) / y.sum(1)).nan_to_num(1)

    dist, y = wrong_model
    dist = dist.constrain(rules) if rules else dist
    found, error = mean_over_splits(decoders.RecallControl(0.9), dist, y, recall, splits=100)
    assert 0.9 - error < found < 0.9 + 2 / 100 + error  # the method's own upper bound


@pytest.mark.parametrize("points", [False, True])
def test_a_joint_box_covers_90_percent_where_two_intervals_cover_81(points):
    def inside(fitted, dist, y):
        low, high = fitted(dist).unbind(1)
        return ((low <= y) & (y <= high)).all(1)

    torch.manual_seed(0)
    centres = torch.randn(20_000, 2)
    dist = Points(centres) if points else Gaussian(centres, torch.ones(2))
    y = centres + torch.randn(20_000, 2)
    assert (
        inside(decoders.Quantiles(levels=(0.05, 0.95)), Gaussian(centres, torch.ones(2)), y)
        .float()
        .mean()
        < 0.82
    )
    coverage, error = mean_over_splits(decoders.ConformalBox(0.9), dist, y, inside)
    assert abs(coverage - 0.9) < error < 0.012


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda d: decoders.Thresholds()(d), "must first be fitted"),
        (lambda d: decoders.Thresholds([0.5, 2])(d), "from 0 to 1"),
        (lambda d: decoders.Costs([1, 2, 3])(d), "a list of 2"),
        (lambda d: decoders.Costs(-1)(d), "from 0 up"),
        (lambda d: decoders.ConformalSets(0.9).fit(d, torch.ones(8, 2)), "needs 9 held-out rows"),
        (lambda d: decoders.RecallControl().check(d.constrain(Rules(2, at_most=1))), "promised"),
        (lambda d: decoders.Abstain(per="cell"), "label or row"),
    ],
)
def test_bad_settings_are_refused(use, message):
    with pytest.raises(InputError, match=message):
        use(Factorized(torch.zeros(8, 2)))
