import itertools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mlchain.errors import InputError
from mlchain.losses.task import FEW_LABELS, FBeta, Hamming, Jaccard, Rank, SubsetZeroOne

NAN, INF = float("nan"), float("inf")

# Each loss from the true set, the predicted set and the number of observed labels.
DEFINITIONS = {
    Hamming(): lambda y, h, n: len(y ^ h) / n if n else 0,
    SubsetZeroOne(): lambda y, h, n: float(y != h),
    Jaccard(): lambda y, h, n: 1 - len(y & h) / len(y | h) if y | h else 0,
    FBeta(): lambda y, h, n: 1 - 2 * len(y & h) / (len(y) + len(h)) if y | h else 0,
    FBeta(0.5): lambda y, h, n: 1 - 1.25 * len(y & h) / (len(y) / 4 + len(h)) if y | h else 0,
}


@pytest.mark.parametrize("loss", DEFINITIONS, ids=repr)
def test_set_losses_on_every_pair(loss, device):
    truths = list(itertools.product([0, 1, NAN], repeat=3))
    predictions = list(itertools.product([0, 1], repeat=3))

    def expected(y, h):
        seen = [i for i in range(3) if y[i] is not NAN]
        return DEFINITIONS[loss]({i for i in seen if y[i]}, {i for i in seen if h[i]}, len(seen))

    y = torch.tensor(truths, dtype=torch.float64, device=device)
    found = loss(y[:, None], torch.tensor(predictions, device=device).bool())
    assert found.shape == (27, 8)
    flat = [expected(y, h) for y in truths for h in predictions]
    assert found.flatten().tolist() == pytest.approx(flat, abs=1e-12)


@pytest.mark.parametrize("labels", [1, 5, FEW_LABELS, FEW_LABELS + 1, 70])
@given(seed=st.integers(0, 9999))
def test_rank_loss_counts_pairs(labels, seed):
    generator = torch.Generator().manual_seed(seed)
    levels = torch.tensor([-INF, -2, -0.0, 0, 1, 1 + 1e-12, INF], dtype=torch.float64)
    scores = levels[torch.randint(7, (2, labels), generator=generator)]
    truths = torch.tensor([0, 1, NAN])[torch.randint(3, (3, labels), generator=generator)]
    before = scores.clone()
    found = Rank()(truths[:, None], scores)
    unweighted = Rank(lambda positives, negatives: torch.ones_like(positives))(
        truths[:, None], scores
    )
    for (i, y), (j, s) in itertools.product(enumerate(truths), enumerate(scores)):
        pairs = list(itertools.product(s[y == 1].tolist(), s[y == 0].tolist()))
        wrong = sum(
            (positive < negative) + (positive == negative) / 2 for positive, negative in pairs
        )
        assert unweighted[i, j] == wrong
        assert found[i, j].item() == pytest.approx(wrong / max(len(pairs), 1), abs=1e-12)
    assert scores.equal(before)


@pytest.mark.parametrize("loss", [*DEFINITIONS, Rank()], ids=lambda loss: type(loss).__name__)
@pytest.mark.parametrize("dtype", [torch.bool, torch.int64, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("labels", [6, 3001])
def test_narrow_types_and_odd_shapes(loss, dtype, labels, device):
    y, h = torch.rand(2, 4, labels, generator=torch.Generator().manual_seed(0)).to(device) < 0.7
    found = loss(y.to(dtype), h.to(dtype))
    torch.testing.assert_close(found, loss(y.double(), h.double()).float())
    assert loss(y[:0], h[:0]).shape == (0,) and loss(y[0], h[0]).shape == ()


@pytest.mark.parametrize("beta", [0, -1, INF, NAN])
def test_beta_must_be_positive(beta):
    with pytest.raises(InputError, match="positive"):
        FBeta(beta)
