"""Ranking, focal, weighted and cost-sensitive losses against their formulas and minimisers."""

import numpy as np
import pytest
import torch
from hypothesis import given
from numpy.testing import assert_allclose
from torch.nn import functional

from mlchain import losses
from mlchain.distributions import Factorized, Scores, SetScores, base
from mlchain.errors import InputError
from tests import oracle
from tests.examples import label_counts, seeds
from tests.problems import constant_feature, labels_problem, train

PHI = {
    "exponential": lambda margin: (-margin).exp(),
    "logistic": lambda margin: -functional.logsigmoid(margin),
    "hinge": lambda margin: (1 - margin).clamp(min=0),
}
ON_SCORES = [
    *(losses.PairwiseRank(name) for name in PHI),
    losses.UnivariateRank("exponential"),
    losses.UnivariateRank("logistic"),
    losses.Focal(0.5),
    losses.Asymmetric(),
    losses.Logistic(positive_weight=4),
]


def scores_and_labels(seed, count):
    rng = np.random.default_rng(seed)
    y = torch.tensor(rng.choice([0, 1, np.nan], (6, count), p=[0.5, 0.4, 0.1]))
    return torch.tensor(rng.normal(size=(6, count)) * 2, requires_grad=True), y


@pytest.mark.parametrize("weight", ["per_pair", "uniform"])
@pytest.mark.parametrize("surrogate", PHI)
@given(seeds, label_counts)
def test_pairwise_values_and_gradients(surrogate, weight, seed, count):
    scores, y = scores_and_labels(seed, count)
    pairs = y[:, :, None] > y[:, None]
    expected = (PHI[surrogate](scores[:, :, None] - scores[:, None]) * pairs).sum((1, 2))
    expected = expected / (pairs.sum((1, 2)).clamp(min=1) if weight == "per_pair" else 1)
    found = losses.PairwiseRank(surrogate, weight, "none")(Scores(scores), y)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(v.sum(), scores) for v in (found, expected)))


@pytest.mark.parametrize("surrogate", PHI)
def test_pairs_of_many_labels_are_never_held_at_once(surrogate):
    torch.manual_seed(0)
    scores, y = torch.randn(400, 983, requires_grad=True), (torch.rand(400, 983) < 0.05).float()
    with torch.profiler.profile(profile_memory=True) as profile:
        losses.PairwiseRank(surrogate)(Scores(scores), y).backward()
    assert 0 < max(e.self_cpu_memory_usage for e in profile.events()) <= 4 * base.CPU_CHUNK


@given(seeds, label_counts)
def test_focal_and_asymmetric_values(seed, count):
    scores, y = scores_and_labels(seed, count)
    p = scores.sigmoid()
    q = (p - 0.05).clamp(min=0)
    focal = -y * (1 - p) ** 2 * p.log() - (1 - y) * p**2 * (1 - p).log()
    asymmetric = -y * (1 - p) * p.log() - (1 - y) * q**4 * (1 - q).log()
    torch.testing.assert_close(losses.Focal()(Scores(scores), y), focal.nansum() / 6)
    torch.testing.assert_close(losses.Asymmetric(1)(Scores(scores), y), asymmetric.nansum() / 6)


@pytest.mark.parametrize("loss", ON_SCORES)
def test_huge_scores_gaps_and_no_rows(loss, device):
    scores = torch.tensor([[-300.0, 300, 5], [300, -300, 5]], device=device, requires_grad=True)
    y = torch.tensor([[1, 0, torch.nan]] * 2, device=device)
    with torch.autocast(device.type, torch.bfloat16):
        value = loss(Factorized(scores), y)
    value.backward()
    assert value.isfinite() and scores.grad.isfinite().all()
    assert scores.grad[0, 0] < 0 and (scores.grad[:, 2] == 0).all()
    assert loss(Factorized(scores[:0]), y[:0]) == 0
    with pytest.raises(InputError, match="holds 2"):
        loss(Factorized(scores), y * 2)


@pytest.mark.parametrize(("surrogate", "c"), [("logistic", 1), ("exponential", 2)])
def test_univariate_losses_find_the_bayes_ranker_where_marginals_do_not(surrogate, c):
    # The first label is the likelier, but only in rows that weigh less.
    x, y = constant_feature({"1010": 27, "1001": 26, "0100": 47})
    predictor = train(
        x, y, model="br", loss="univariate_rank", loss_options={"surrogate": surrogate}, l2=0
    )
    w = 1 / (y.sum(1) * (1 - y).sum(1))
    scores = predictor.predict(x[:1])[0]
    assert_allclose(scores, np.log(w @ y / (w @ (1 - y))) / c, atol=0.01)
    assert scores[1] > scores[0]


@pytest.mark.parametrize(
    ("loss", "options", "decoder"),
    [
        *(("pairwise_rank", {"surrogate": name}, "ranking") for name in PHI),
        ("focal", {}, "argmax"),
        ("asymmetric", {}, "argmax"),
    ],
)
def test_they_train_scorers_that_rank(loss, options, decoder):
    x, y = labels_problem()
    quick = {"l2": 0.1, "max_epochs": 30, "optimizer_options": {"learning_rate": 0.05}}
    predictor = train(x, y, model="br", loss=loss, loss_options=options, **quick)
    assert predictor.decoder["name"] == decoder
    assert oracle.rank_loss(y, predictor.predict(x, "ranking")).mean() < 0.02
    with pytest.raises(InputError, match="marginals"):
        predictor.predict_proba(x)


@pytest.mark.parametrize("weight", [4, [4, 0.5]])
def test_a_positive_weight_leaves_probabilities_calibrated(weight):
    x, y = constant_feature({"11": 20, "01": 40, "00": 40})
    predictor = train(x, y, model="br", loss_options={"positive_weight": weight}, l2=0)
    assert_allclose(predictor.predict_proba(x[:1]), [[0.2, 0.6]], atol=1e-3)


@given(seeds, label_counts)
def test_a_positive_weight_is_the_usual_one_on_shifted_logits(seed, count):
    scores, y = scores_and_labels(seed, count)
    terms = functional.binary_cross_entropy_with_logits(
        scores + np.log(4), y, pos_weight=torch.tensor(4.0), reduction="none"
    )
    found = losses.Logistic("none", positive_weight=4)(Factorized(scores), y)
    torch.testing.assert_close(found, terms.nansum(1))


@pytest.mark.parametrize(
    ("task_loss", "best"), [("hamming", [1, 0]), ("subset_zero_one", [0, 0]), ("f1", [1, 1])]
)
def test_a_cost_sensitive_powerset_finds_each_losss_own_optimum(task_loss, best):
    x, y = constant_feature({"00": 40, "10": 24, "11": 36})
    options = {"task_loss": task_loss}
    predictor = train(x, y, model="lp", loss="cost_sensitive", loss_options=options, l2=0)
    assert predictor.predict(x[:1]).tolist() == [best]


@given(seeds, label_counts)
def test_costs_from_counts_equal_those_of_any_function(seed, count):
    _, y = scores_and_labels(seed, count)
    dist = SetScores(scores_and_labels(seed, 2**count)[0], torch.tensor(oracle.label_sets(count)))
    plain = losses.CostSensitive(lambda truth, chosen: losses.FBeta()(truth, chosen))
    torch.testing.assert_close(losses.CostSensitive("f1")(dist, y), plain(dist, y))


@pytest.mark.parametrize(
    ("model", "loss", "options", "message"),
    [
        ("pcc", "pairwise_rank", {}, "needs `scores`"),
        ("br", "cost_sensitive", {}, "needs `set_scores`"),
        ("br", "univariate_rank", {"surrogate": "hinge"}, "Unknown surrogate"),
        ("pcc", "logistic", {"positive_weight": 4}, "independent labels"),
        ("br", "logistic", {"positive_weight": [1, 2]}, "2 positive weights for 4"),
        ("br", "logistic", {"positive_weight": 0}, "above 0"),
        ("br", "logistic", {"positive_weight": "balanced"}, "positive_weight"),
        ("br", "focal", {"gamma": -1}, "at least 0"),
    ],
)
def test_what_makes_no_sense_is_refused(model, loss, options, message):
    with pytest.raises(InputError, match=message):
        train(*labels_problem(), model=model, loss=loss, loss_options=options)
