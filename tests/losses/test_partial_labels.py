import numpy as np
import pytest
import torch
from hypothesis import given
from numpy.testing import assert_allclose

from mlchain.distributions import Chain, Factorized
from mlchain.errors import InputError
from mlchain.losses import CandidateSet, NoisyLogistic
from tests import examples, oracle
from tests.problems import constant_feature, train

KINDS = [examples.factorized, examples.ordered_hidden_chain, examples.powerset, examples.mixture]
D = {"00": 400, "10": 280, "11": 320}


def recorded(seed, shape, gaps=0.2):
    rng = np.random.default_rng(seed)
    return np.where(rng.random(shape) < gaps, np.nan, rng.random(shape) < 0.5)


def noisy_likelihood(table, y, dropped, added):
    ones = np.where(oracle.sets_of(table), 1 - dropped, added)
    channel = np.where(y[:, None] == 1, ones, np.where(y[:, None] == 0, 1 - ones, 1))
    return (table * channel.prod(-1)).sum(1)


@pytest.mark.parametrize("kind", KINDS)
@given(seed=examples.seeds, count=examples.label_counts)
def test_noise_is_summed_out(kind, seed, count):
    dist, table = examples.example(kind, seed, count)
    y, dropped = recorded(seed, (5, count)), np.linspace(0, 0.5, count)
    for added in (0.0, 0.2):
        loss = NoisyLogistic(dropped.tolist(), added, "none")(dist, torch.tensor(y))
        assert_allclose((-loss).exp(), noisy_likelihood(table, y, dropped, added), atol=1e-9)


@pytest.mark.parametrize("kind", [examples.ordered_hidden_chain, examples.mixture])
def test_past_twelve_labels_noise_is_estimated(kind, device):
    dist, table = examples.example(kind, 0, 13, scale=0.5, device=device)
    y = recorded(0, (5, 13))
    loss = NoisyLogistic(0.3, 0.05, "none")(dist, torch.tensor(y))
    assert_allclose(-loss.cpu(), np.log(noisy_likelihood(table, y, 0.3, 0.05)), atol=0.3)


@pytest.mark.parametrize("kind", KINDS)
@given(seed=examples.seeds, count=examples.label_counts)
def test_a_candidate_set_is_the_sum_of_its_subsets(kind, seed, count):
    dist, table = examples.example(kind, seed, count)
    y, sets = recorded(seed, (5, count)), oracle.sets_of(table)
    inside = oracle.matches(table, np.where(y == 0, 0, np.nan))
    allowed = inside & (sets.any(1) | (y != 1).all(1, keepdims=True))
    loss = CandidateSet("none")(dist, torch.tensor(y))
    assert_allclose((-loss).exp(), (table * allowed).sum(1), atol=1e-9)


@pytest.mark.parametrize("loss", [CandidateSet(), NoisyLogistic(0.3), NoisyLogistic(added=0.3)])
@pytest.mark.parametrize("count", [3, 14])
@pytest.mark.parametrize("rows", [0, 6])
def test_gradients_are_finite(loss, count, rows, device):
    logits = torch.linspace(-60, 60, rows * count, device=device).view(rows, count).requires_grad_()
    y = torch.tensor(recorded(0, (rows, count)))
    for dist in (Factorized(logits), Chain(logits, logits.new_ones(count, count))):
        value = loss(dist, y)
        assert value.isfinite()
        assert not rows or torch.autograd.grad(value, logits)[0].isfinite().all()


@pytest.mark.parametrize("model", ["br", "pcc"])
@pytest.mark.parametrize(("dropped", "added"), [(0.4, 0.0), (0.2, 0.2), (0.0, 0.3)])
def test_the_clean_distribution_is_recovered(model, dropped, added):
    clean = np.array([[0.4, 0, 0.28, 0.32]])
    counts = 2000 * noisy_likelihood(clean, oracle.label_sets(2), dropped, added)
    x, y = constant_feature(
        dict(zip(["00", "01", "10", "11"], counts.round().astype(int), strict=True))
    )
    rates = {"dropped": dropped, "added": added}
    predictor = train(x, y, model=model, loss="noisy", loss_options=rates, l2=0.0)
    assert_allclose(predictor.predict_proba(x[:1]), [[0.6, 0.32]], atol=0.01)


@pytest.mark.parametrize("model", ["br", "pcc"])
def test_the_true_label_is_found_among_its_candidates(model):
    rng = np.random.default_rng(0)
    truth = np.eye(4)[rng.integers(4, size=200)]
    x, y = truth + 0.2 * rng.normal(size=truth.shape), np.maximum(truth, rng.random((200, 4)) < 0.6)
    right = {
        loss: (train(x, y, model=model, loss=loss, l2=1.0).predict(x) == truth).all(1).mean()
        for loss in ("logistic", "candidates")
    }
    assert right["logistic"] < 0.3 and right["candidates"] > 0.9


@pytest.mark.parametrize(
    "rates", [(0.5, 0.5), (-0.1, 0), ("a", 0), (np.nan, 0), ([0.1] * 3, 0), ([0.1] * 2, [0.1] * 3)]
)
def test_bad_rates_are_refused(rates):
    with pytest.raises(InputError):
        NoisyLogistic(*rates)(Factorized(torch.zeros(1, 2)), torch.ones(1, 2))
