"""Local search against enumeration."""

import numpy as np
import pytest
import torch
from hypothesis import given

from mlchain.decoders import LocalSearch, MinimumRisk
from mlchain.distributions import Factorized
from tests import oracle
from tests.examples import chain, example, label_counts, mixture, seeds


def costly_misses(y, prediction):
    return (3 * y * (1 - prediction) + (1 - y) * prediction).sum(-1) ** 2


@pytest.mark.parametrize("kind", [chain, mixture])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [("f1", oracle.f_loss), ("jaccard", oracle.jaccard_loss), (costly_misses, costly_misses)],
)
@given(seeds, label_counts)
def test_it_ends_at_a_local_optimum_no_worse_than_the_mode(kind, ours, theirs, seed, count):
    dist, table = example(kind, seed, count)
    found = LocalSearch(ours)(dist).numpy()
    risk = oracle.risk(table, theirs, found) * (1 - 1e-4)
    for rival in [dist.argmax(), *(abs(found - flip) for flip in np.eye(count))]:
        assert (risk <= oracle.risk(table, theirs, rival) + 1e-9).all()


@pytest.mark.parametrize("decoder", [LocalSearch, MinimumRisk])
def test_it_finds_each_labels_own_threshold_among_forty(decoder, device):
    """No sample and no top-k set is the answer here, so MinimumRisk needs its polish."""
    torch.manual_seed(0)
    threshold = torch.linspace(0.2, 0.8, 40, device=device)
    best = torch.rand(3, 40, device=device).round()
    dist = Factorized((threshold + 0.1 * (2 * best - 1)).logit())

    def weighted_errors(y, h):
        return (y * (1 - h) * (1 - threshold) + (1 - y) * h * threshold).sum(-1)

    assert torch.equal(decoder(weighted_errors)(dist), best)
    assert torch.equal(decoder(weighted_errors)(dist[1:2]), best[1:2])
    assert decoder(weighted_errors)(dist[:0]).shape == (0, 40)
    assert not torch.equal(decoder(weighted_errors, steps=0)(dist), best)
