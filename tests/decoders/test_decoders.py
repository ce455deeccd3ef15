"""Every decoder against enumeration."""

from functools import partial
from itertools import permutations

import numpy as np
import pytest
import torch
from hypothesis import given, strategies
from numpy.testing import assert_allclose

from mlchain import decoders, losses
from mlchain.distributions import Chain, Factorized, base
from mlchain.errors import InputError
from tests import oracle
from tests.examples import (
    KINDS,
    chain,
    chain_of,
    example,
    label_counts,
    powerset,
    powerset_of,
    seeds,
)

every_kind = pytest.mark.parametrize("kind", KINDS)


def costly_misses(y, prediction):
    return (3 * y * (1 - prediction) + (1 - y) * prediction).sum(-1) ** 2


BEST_FOR = [
    (decoders.MarginalMode(), oracle.hamming),
    (decoders.JointMode(), oracle.subset),
    (decoders.Argmax(), oracle.subset),
    (decoders.EpsilonSearch(0), oracle.subset),
    (decoders.Beam(64), oracle.subset),
    *[(decoders.FMeasure(beta), partial(oracle.f_loss, beta=beta)) for beta in (1, 0.3, 2, 2.5)],
    (decoders.MinimumRisk(losses.Jaccard()), oracle.jaccard_loss),
    (decoders.MinimumRisk(costly_misses), costly_misses),
]
EVERY_DECODER = [decoder for decoder, _ in BEST_FOR] + [decoders.Greedy(), decoders.Ranking()]

TREE = {"00": 0.40, "10": 0.24, "11": 0.36}
SMALL_CASES = [
    (TREE, "10", ["00"], "11"),
    (
        {"0000": 0.3, "0111": 0.17, "1011": 0.18, "1101": 0.17, "1110": 0.18},
        "1111",
        ["0000"],
        "1111",
    ),
    ({"0000": 0.02, "0011": 0.49, "1100": 0.49}, "0000", ["0011", "1100"], "1111"),
    (
        {"0000": 0.17} | dict.fromkeys(["0111", "1011", "1101", "1110", "1111"], 0.166),
        "1111",
        ["0000"],
        "1111",
    ),
]


def bits(prediction):
    return "".join(str(int(bit)) for bit in prediction[0])


@pytest.mark.parametrize("build", [chain_of, powerset_of])
@pytest.mark.parametrize(("table", "marginal", "joint", "f_measure"), SMALL_CASES)
def test_small_cases(build, table, marginal, joint, f_measure):
    dist = build(table, len(marginal))
    for decoder in decoders.MarginalMode(), decoders.MinimumRisk(losses.Hamming()):
        assert bits(decoder(dist)) == marginal
    for decoder in decoders.FMeasure(), decoders.MinimumRisk(losses.FBeta()):
        assert bits(decoder(dist)) == f_measure
    for decoder in decoders.JointMode(), decoders.Beam(), decoders.EpsilonSearch(0.1):
        assert bits(decoder(dist)) in joint


@pytest.mark.parametrize("build", [chain_of, powerset_of])
def test_greedy_misses_the_mode(build):
    dist = build(TREE, 2)
    assert bits(decoders.Greedy()(dist)) == bits(decoders.EpsilonSearch(0.5)(dist)) == "11"
    labels, log_prob, gap = decoders.JointMode().search(dist)
    assert (bits(labels), float(log_prob.exp()), float(gap)) == ("00", pytest.approx(0.4), 0)


@every_kind
@given(seeds, label_counts)
def test_decoders_reach_the_bayes_risk(kind, seed, count):
    dist, table = example(kind, seed, count)
    for decoder, loss in BEST_FOR:
        risk = oracle.risk(table, loss, decoder(dist))
        assert_allclose(risk, oracle.bayes_risk(table, loss), atol=1e-7, err_msg=str(decoder))


@every_kind
@pytest.mark.parametrize("normalised", [True, False])
@given(seeds, strategies.integers(1, 4))
def test_no_order_beats_the_ranking(kind, normalised, seed, count):
    dist, table = example(kind, seed, count)
    loss = partial(oracle.rank_loss, normalised=normalised)
    decoder = decoders.Ranking() if normalised else decoders.Ranking(lambda positives, _: 1)
    risks = [oracle.risk(table, loss, [order] * 5) for order in permutations(range(count))]
    assert_allclose(oracle.risk(table, loss, decoder(dist)), np.min(risks, 0), atol=1e-8)


@pytest.mark.parametrize("kind", [chain, powerset])
@given(seeds, label_counts, strategies.integers(1, 5), strategies.floats(0.01, 0.6))
def test_beam_and_epsilon_follow_their_textbook_forms(kind, seed, count, width, epsilon):
    dist, table = example(kind, seed, count, scale=0.7)
    assert decoders.Beam(width)(dist).tolist() == [oracle.beam_search(row, width) for row in table]
    expected = [oracle.epsilon_search(row, epsilon) for row in table]
    assert decoders.EpsilonSearch(epsilon)(dist).tolist() == expected


@every_kind
@given(seeds, label_counts)
def test_the_epsilon_bound(kind, seed, count):
    dist, table = example(kind, seed, count, rows=20, scale=0.7)
    for c in range(1, count + 1):
        found = table[range(20), oracle.index_of(decoders.EpsilonSearch(2.0**-c)(dist))]
        assert (table.max(1) - found <= 2.0**-c - 2.0**-count + 1e-9).all()


@every_kind
def test_sampled_decoders_have_little_regret(kind, device):
    dist, table = example(kind, 2, 13, rows=3, dtype=torch.float32, device=device)
    for loss, decoder in [
        (oracle.hamming, decoders.MarginalMode()),
        (oracle.f_loss, decoders.FMeasure()),
        (oracle.jaccard_loss, decoders.MinimumRisk(losses.Jaccard())),
    ]:
        prediction = decoder(dist).cpu().numpy()
        risk = oracle.risk(table, loss, prediction)
        for flip in np.eye(13):
            assert (risk <= oracle.risk(table, loss, abs(prediction - flip)) + 0.01).all()


@pytest.mark.parametrize("beta", [0.5, 1, 3])
def test_two_f_measure_algorithms_agree_on_many_labels(beta):
    torch.manual_seed(0)
    dist = Factorized(torch.randn(30, 120).double() * 2 - torch.rand(30, 1) * 8)
    general = decoders.f_measure._general(dist.size_marginals(), beta**2)
    assert torch.equal(decoders.FMeasure(beta)(dist), general)


@pytest.mark.parametrize("never_empty", [False, True])
@pytest.mark.parametrize("level", [-7, -4, -2, 0, 3])
def test_f_measure_of_many_alike_labels_takes_far_more_of_them_than_are_on(level, never_empty):
    torch.manual_seed(0)
    logits = torch.randn(6, 120).double() / 10 + level
    general = decoders.f_measure._general(Factorized(logits).size_marginals(), 1, never_empty)
    decoder = decoders.FMeasure(never_empty=never_empty)
    assert torch.equal(decoder(Factorized(logits)), general)
    assert (decoder(Factorized(logits.float())) != general).sum(1).max() <= 1


@every_kind
@pytest.mark.parametrize("count", [1, 5, 13])
def test_a_row_does_not_depend_on_its_batch(kind, count, device, monkeypatch):
    dist, _ = example(kind, 3, count, rows=3, device=device)
    whole = [decoder(dist) for decoder in EVERY_DECODER]
    monkeypatch.setattr(base, "CPU_CHUNK", 2 * count)
    for decoder, expected in zip(EVERY_DECODER, whole, strict=True):
        assert expected.shape == (3, count)
        assert decoder(dist[:0]).shape == (0, count)
        torch.testing.assert_close(decoder(dist[1:2]), expected[1:2])
        torch.testing.assert_close(decoder(dist), expected)


def test_a_thousand_uncertain_labels_finish_with_a_gap():
    torch.manual_seed(0)
    dist = Chain(torch.randn(3, 1000) - 3, torch.randn(1000, 1000) / 10)
    labels, log_prob, gap = decoders.JointMode().search(dist)
    torch.testing.assert_close(dist.log_prob(labels), log_prob)
    assert ((gap > 0) & (log_prob + gap <= 0)).all()
    assert (log_prob >= dist.log_prob(decoders.Beam(8)(dist)) - 1e-3).all()


@pytest.mark.parametrize(
    "make",
    [
        lambda: decoders.Beam(0),
        lambda: decoders.EpsilonSearch(-1),
        lambda: decoders.FMeasure(0),
        lambda: decoders.JointMode(budget=0.5),
        lambda: decoders.MarginalMode(samples=0),
    ],
)
def test_bad_settings_are_refused(make):
    with pytest.raises(InputError, match="must be"):
        make()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_logits_are_decoded_in_full_precision(dtype, device):
    torch.manual_seed(0)
    logits, weights = (40 * torch.randn(rows, 30, device=device).to(dtype) for rows in (8, 30))
    for decoder in EVERY_DECODER:
        with torch.autocast(device.type, dtype):
            found = decoder(Chain(logits, weights))
        torch.testing.assert_close(found, decoder(Chain(logits.float(), weights.float())))
