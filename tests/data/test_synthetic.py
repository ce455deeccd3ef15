"""The synthetic problems, and what they show about binary relevance and label powerset."""

import pytest
import torch
from numpy.testing import assert_allclose

from mlchain import losses
from mlchain.analysis import bayes_prediction, conditional_risk
from mlchain.data.synthetic import dependent, independent, xor
from tests.problems import train

LOSSES = (losses.Hamming(), losses.SubsetZeroOne())


def risks(truth, prediction):
    return [float(conditional_risk(truth, loss, prediction).mean()) for loss in LOSSES]


def learned_risks(problem, **choices):
    (x, y, _), test = problem(10_000 if problem is not xor else 1000), problem(50_000, seed=1)
    predictor = train(x.numpy(), y.numpy(), l2=0.01, **choices)
    return risks(test.truth, predictor.predict(test.x.numpy(), "joint_mode"))


@pytest.mark.parametrize(
    ("problem", "of_marginal_mode", "of_joint_mode"),
    [
        (dependent, [0.3466, 0.5467], [0.3604, 0.5138]),
        (independent, [0.3474, 0.579], [0.3474, 0.579]),
        (xor, [0, 0], [0, 0]),
    ],
)
def test_bayes_risks(problem, of_marginal_mode, of_joint_mode):
    _, y, truth = problem(300_000)
    for loss, expected in zip(LOSSES, (of_marginal_mode, of_joint_mode), strict=True):
        prediction = bayes_prediction(truth, loss)
        assert_allclose(risks(truth, prediction), expected, atol=7e-4)
        assert_allclose([each(y, prediction).mean() for each in LOSSES], expected, atol=3e-3)


def test_the_seed_alone_fixes_the_rows():
    state = torch.get_rng_state()
    assert dependent(50).y.equal(dependent(50).y)
    assert not dependent(50).x.equal(dependent(50, seed=1).x)
    assert torch.get_rng_state().equal(state)


def test_on_dependent_labels_each_reduction_wins_on_its_own_loss():
    br, lp = (learned_risks(dependent, model=model) for model in ("br", "lp"))
    assert br[0] < lp[0] - 0.008
    assert lp[1] < br[1] - 0.02
    assert_allclose([br, lp], [[0.3470, 0.5499], [0.3610, 0.5146]], atol=0.005)


def test_on_independent_labels_they_agree():
    br, lp = (learned_risks(independent, model=model) for model in ("br", "lp"))
    assert_allclose(br, lp, atol=0.001)
    assert_allclose(br, [0.3474, 0.579], atol=0.002)


def test_linear_br_alone_fails_xor():
    assert learned_risks(xor, model="br")[1] > 0.32  # no line errs on less than a third
    assert learned_risks(xor, model="lp")[1] < 0.03
    assert learned_risks(xor, model="br", encoder="mlp", max_epochs=40)[1] < 0.03
