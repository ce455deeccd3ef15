import pytest
import torch
from hypothesis import given
from numpy.testing import assert_allclose

from mlchain.distributions import Chain, best_of_beam, search
from mlchain.distributions.next_positive import quick_mode
from mlchain.distributions.walk import beam
from tests import oracle
from tests.examples import chain, example, label_counts, ordered_hidden_chain, seeds


@pytest.mark.parametrize("kind", [chain, ordered_hidden_chain])
@pytest.mark.parametrize("scale", [0.3, 1.5, 150])
@given(seeds, label_counts)
def test_it_finds_the_mode(kind, scale, seed, count):
    dist, table = example(kind, seed, count, rows=10, scale=scale)
    labels, log_prob, unfinished = quick_mode(dist.tree, 2**count)
    assert not unfinished.any()
    assert_allclose(log_prob.exp(), table.max(1), atol=1e-8)
    found = table[range(10), oracle.index_of(dist.to_columns(labels))]
    assert_allclose(found, table.max(1), atol=1e-8)


@pytest.mark.parametrize("cells", [2**16, 200])
def test_the_two_searches_agree_on_many_labels(cells, device, monkeypatch):
    monkeypatch.setattr(search, "_QUICK_CELLS", cells)
    torch.manual_seed(0)
    logits = 2 * torch.randn(60, 40).double() - 4
    logits[0, 3], logits[1, 5] = torch.inf, -torch.inf
    dist = Chain(logits.to(device), torch.randn(40, 40).to(device))
    assert quick_mode(dist.tree, cells // 40)[2].any() or cells > 200
    torch.testing.assert_close(dist.top_sets(1), dist.top_sets(1, budget=10**5))
    assert dist[:0].argmax().shape == (0, 40)


@pytest.mark.parametrize("kind", [chain, ordered_hidden_chain])
@pytest.mark.parametrize("width", [2, 3, 4])
def test_a_proven_beam_is_the_real_one(kind, width, monkeypatch):
    dist, _ = example(kind, 0, 10, rows=400, scale=0.6)
    searched = []
    monkeypatch.setattr(best_of_beam, "beam", lambda t, w: searched.append(len(t)) or beam(t, w))
    expected = dist.beam_sets(width)[:, 0]
    torch.testing.assert_close(dist.beam(width), expected)
    misses = int((expected != dist.argmax()).any(1).sum())
    assert 0 < misses <= sum(searched) < 400


def test_a_beam_can_lose_a_mode_whose_last_labels_are_certain():
    # The mode is 1100. Its prefix comes third of four, and the others then split evenly twice.
    logits = torch.tensor([[-0.4, 0.1, 0, 0]]).double()
    weights = torch.tensor([[0, 0.2, -99, -99], *[[0] * 4] * 3]).double()
    dist = Chain(logits, weights)
    assert dist.argmax().tolist() == dist.beam(3).tolist() == [[1, 1, 0, 0]]
    assert dist.beam(2)[0, 0] == 0
