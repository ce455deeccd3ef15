import pytest
import torch
from hypothesis import given
from numpy.testing import assert_allclose

from mlchain.distributions import Chain, next_positive
from mlchain.distributions.next_positive import quick_mode
from tests import oracle
from tests.examples import chain, example, label_counts, ordered_hidden_chain, seeds


@pytest.mark.parametrize("kind", [chain, ordered_hidden_chain])
@pytest.mark.parametrize("scale", [0.3, 1.5, 150])
@given(seeds, label_counts)
def test_it_finds_the_mode(kind, scale, seed, count):
    dist, table = example(kind, seed, count, rows=10, scale=scale)
    labels, log_prob, unfinished = quick_mode(dist.tree)
    assert not unfinished.any()
    assert_allclose(log_prob.exp(), table.max(1), atol=1e-8)
    found = table[range(10), oracle.index_of(dist.to_columns(labels))]
    assert_allclose(found, table.max(1), atol=1e-8)


@pytest.mark.parametrize("cells", [2**16, 200])
def test_the_two_searches_agree_on_many_labels(cells, device, monkeypatch):
    monkeypatch.setattr(next_positive, "_CELLS_PER_ROW", cells)
    torch.manual_seed(0)
    logits = 2 * torch.randn(60, 40).double() - 4
    logits[0, 3], logits[1, 5] = torch.inf, -torch.inf
    dist = Chain(logits.to(device), torch.randn(40, 40).to(device))
    assert quick_mode(dist.tree)[2].any() or cells > 200
    torch.testing.assert_close(dist.top_sets(1), dist.top_sets(1, budget=10**5))
    assert dist[:0].argmax().shape == (0, 40)
