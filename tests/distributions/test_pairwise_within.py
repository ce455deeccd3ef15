import itertools

import torch

from mlchain import decoders
from mlchain.distributions import Pairwise, Rules


def test_the_best_allowed_sets_of_14_labels_agree_with_enumeration(device):
    generator = torch.Generator().manual_seed(0)
    unary, pairs = (torch.randn(n, 14, generator=generator).double() for n in (8, 14))
    sets = torch.tensor(list(itertools.product([0.0, 1.0], repeat=14))).double()
    sets = sets[(sets.sum(1) <= 4) & (sets[:, 0] >= sets[:, 1])]
    scores = unary @ sets.T + (sets @ pairs.triu(1) * sets).sum(1)
    rules = Rules(14, hierarchy={0: [1]}, at_most=4)
    dist = Pairwise(unary.to(device), pairs.to(device)).constrain(rules)
    assert torch.equal(decoders.JointMode()(dist).cpu(), sets[scores.argmax(1)])
    found = dist.top_sets(3)
    assert torch.equal(found.labels.cpu(), sets[scores.topk(3).indices])
    assert not found.gap.any()
