"""What people pass by mistake is refused, and never becomes a wrong answer."""

import copy

import numpy as np
import pytest
import torch

from mlchain import InputError, analysis, decoders, distributions, heads, losses, metrics
from mlchain.distributions import Chain, Factorized, Mixture, Pairwise, Powerset

GENERATOR = torch.Generator().manual_seed(0)
LOGITS, WEIGHTS = torch.randn(3, 4, generator=GENERATOR), torch.randn(4, 4, generator=GENERATOR)
Y = (LOGITS > 0).float()
BUILDERS = {
    "factorized": lambda logits, weights: Factorized(logits),
    "chain": Chain,
    "pairwise": Pairwise,
    "powerset": lambda logits, weights: Powerset(logits, np.eye(4)),
    "mixture": lambda logits, weights: Mixture([Chain(logits, weights)], [[0.0]] * 3),
    "conditioned": lambda logits, weights: Chain(logits, weights).condition([1, np.nan, 0, np.nan]),
}
every_kind = pytest.mark.parametrize("build", BUILDERS.values(), ids=BUILDERS)


@every_kind
def test_nan_logits_are_not_decoded(build):
    logits = LOGITS.clone()
    logits[1, 2] = torch.nan
    for decode in decoders.MarginalMode(), decoders.FMeasure(), decoders.JointMode().search:
        with pytest.raises(InputError, match="holds NaN"):
            decode(build(logits, WEIGHTS))


@pytest.mark.parametrize("kind", [Chain, Pairwise])
def test_infinite_logits_are_decoded_but_infinite_weights_are_not(kind):
    certain = kind(torch.tensor([[torch.inf, -torch.inf]]), torch.zeros(2, 2))
    assert decoders.JointMode()(certain).tolist() == [[1, 0]]
    with pytest.raises(InputError, match="infinite weight"):
        decoders.JointMode()(kind(LOGITS, torch.full((4, 4), -torch.inf)))


@every_kind
@pytest.mark.parametrize("convert", [torch.Tensor.tolist, torch.Tensor.numpy])
def test_distributions_take_lists_and_arrays(build, convert):
    expected = build(LOGITS, WEIGHTS).marginals()
    assert torch.equal(build(convert(LOGITS), convert(WEIGHTS)).marginals(), expected)


def test_labels_may_be_sparse_and_an_order_a_list():
    chain = Chain(LOGITS, WEIGHTS, order=[2, 0, 1, 3])
    expected = Chain(LOGITS, WEIGHTS).log_prob(Y[:, [2, 0, 1, 3]])
    assert torch.equal(chain.log_prob(Y.to_sparse()), expected)


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (lambda y, h: (y - h).abs(), "last dimension"),
        (lambda y, h: (y - h).abs().sum(), "last dimension"),
        (lambda y, h: (y - h).abs().sum(1), "last dimension"),
        (lambda y, h: 1.0, "last dimension"),
        (lambda y, h: 1 - 2 * (y * h).sum(-1) / (y + h).sum(-1), "not finite|NaN"),
    ],
)
def test_a_faulty_task_loss_is_refused(loss, message):
    dist, empty = Pairwise(LOGITS, WEIGHTS), torch.zeros(3, 4)
    for use in (
        lambda: decoders.MinimumRisk(loss)(dist),
        lambda: analysis.conditional_risk(dist, loss, empty),
        lambda: losses.StructuredHinge(margin=loss)(dist, empty),
        lambda: losses.CostSensitive(loss)(Powerset(LOGITS[:, :2], [[0] * 4, [1] * 4]), empty),
    ):
        with pytest.raises(InputError, match=message):
            use()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Powerset(LOGITS[:, :3], [[0, 0], [1, 1], [1, 1]]), "distinct 0/1"),
        (lambda: Powerset(LOGITS, WEIGHTS), "distinct 0/1"),
        (lambda: Chain(LOGITS, WEIGHTS, order=[0, 0, 1, 2]), "each of 0 to 3 once"),
        (lambda: Chain(LOGITS, WEIGHTS, order=[1, 0]), "each of 0 to 3 once"),
        (lambda: Factorized(LOGITS)[0], r"dist\[\[0\]\]"),
        (lambda: Factorized(LOGITS).log_prob(None), "list of numbers"),
        (lambda: Factorized(LOGITS).constrain({"at_least": 1}), "distributions.Rules"),
        (lambda: decoders.MarginalMode()(LOGITS), "takes a distribution"),
        (lambda: decoders.JointMode().search(LOGITS), "takes a distribution"),
        (lambda: losses.Logistic()(LOGITS, Y), "takes a distribution"),
        (lambda: losses.Logistic()(Factorized(LOGITS), Y[:1]), r"shape \[3, 4\]"),
        (lambda: losses.Logistic()(Factorized(LOGITS), Y[0].tolist()), r"shape \[3, 4\]"),
        (lambda: losses.Logistic()(Factorized(LOGITS), Y[:, None]), r"shape \[3, 4\]"),
        (lambda: heads.BinaryRelevance(4, 2)(LOGITS.numpy()), "must be a tensor"),
        (lambda: metrics.HammingLoss()(Y.numpy(), Y.numpy()), "takes tensors"),
        (lambda: metrics.RankLoss()(Factorized(LOGITS), Y), "takes tensors"),
        (lambda: losses.Focal()(distributions.NodePolicy(LOGITS[:, :3]), Y[:, :2]), "needs"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises(InputError, match=message):
        mistake()


@pytest.mark.parametrize(
    "head",
    [heads.RegressorChain(4, 4), heads.JointGaussian(4, 4, 1), heads.MulticlassChain(4, [2] * 4)],
)
def test_a_head_in_bfloat16_answers_in_float32(head, device):
    halved, x = copy.deepcopy(head).to(device, torch.bfloat16), LOGITS.to(device)
    dist, wide = halved(x), copy.deepcopy(halved).float()(x)
    torch.testing.assert_close(dist.log_prob(Y), wide.log_prob(Y), atol=0.1, rtol=0.05)
    assert decoders.JointMode()(dist).dtype == torch.float32
