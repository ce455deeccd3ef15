import signal

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array, csr_matrix, random_array
from sklearn.linear_model import LogisticRegression

from mlchain.errors import InputError
from mlchain.training.stages import Stages
from tests.problems import constant_feature, labels_problem, train

X, Y = labels_problem()


@pytest.mark.parametrize("model", ["br", "pcc"])
def test_l2_is_one_over_c(model, device):
    weights = train(
        X, Y, model=model, l2=4.0, standardize=False, accelerator=device.type
    ).model.head
    for label in range(4):
        earlier = Y[:, : label if model == "pcc" else 0]
        peer = LogisticRegression(C=0.25, tol=1e-10).fit(np.hstack([X, earlier]), Y[:, label])
        assert_allclose(weights.linear.weight[:, label].detach(), peer.coef_[0, :5], atol=2e-3)
        assert_allclose(weights.linear.bias[label].item(), peer.intercept_[0], atol=5e-3)


def test_adam_minimises_the_same_objective(device):
    options = {"name": "adam", "learning_rate": 0.03}
    settings = {"l2": 4.0, "validation_fraction": 0, "accelerator": device.type}
    adam = train(X, Y, optimizer_options=options, max_epochs=300, **settings)
    assert_allclose(adam.predict_proba(X), train(X, Y, **settings).predict_proba(X), atol=0.01)


@pytest.mark.parametrize("model", ["pcc", "lp"])
def test_probabilities_are_marginals_not_greedy_conditionals(model):
    x, y = constant_feature({"00": 40, "10": 28, "11": 32})
    predictor = train(x, y, model=model, l2=0)
    assert_allclose(predictor.predict_proba(x[:1]), [[0.60, 0.32]], atol=2e-3)
    assert predictor.predict(x[:1]).tolist() == [[0, 0]]


def test_labels_come_back_in_the_users_order():
    x, y = constant_feature({"110": 70, "010": 20, "001": 10})
    predictor = train(x, y, l2=0, model_options={"order": [2, 0, 1]})
    assert_allclose(predictor.predict_proba(x[:1]), [[0.7, 0.9, 0.1]], atol=2e-3)
    for decoder in ["greedy", "beam", "epsilon", "joint_mode", "marginal_mode", "f_measure"]:
        assert predictor.predict(x[:1], decoder).tolist() == [[1, 1, 0]]


@pytest.mark.parametrize("model", ["br", "pcc", "lp"])
def test_constant_labels_get_extreme_probabilities(model):
    y = np.column_stack([np.zeros(120), np.ones(120), Y])
    assert_allclose(train(X, y, model=model).predict_proba(X)[:, :2], y[:, :2], atol=0.01)


def test_a_hidden_layer_learns_a_label_that_is_the_xor_of_earlier_ones():
    x, y = constant_feature(dict.fromkeys(["000", "011", "101", "110"], 50))
    options = {"optimizer_options": {"learning_rate": 0.05}, "l2": 0.01, "max_epochs": 80}
    dist = train(x, y, model_options={"hidden": 16}, **options).distribution(x)
    assert dist.log_prob(y).mean() > np.log(0.24)


@pytest.mark.parametrize("encoder", ["linear", "mlp"])
def test_sparse_and_dense_rows_give_the_same_model(encoder):
    x = np.where(abs(X) > 1, X, 0)
    first, *others = (
        train(form(x), form(Y), encoder=encoder, l2=1.0, max_epochs=10).predict_proba(x)
        for form in (np.asarray, csr_array, csr_matrix)
    )
    for other in others:
        assert_allclose(other, first, atol=2e-3)


def test_sparse_rows_are_never_made_dense():
    x = random_array((20_000, 400_000), density=5e-6, format="csr", rng=0)  # 32 GB if dense
    y = (x.sum(1) > 1)[:, None]
    assert (train(x, y, l2=0.01, max_epochs=2).predict(x) == y).mean() > 0.9


def test_validation_penalises_noise_more_than_signal():
    noise = np.random.default_rng(1).normal(size=(120, 30))
    assert train(noise, Y, model="br").chosen["l2"] > 30 * train(X, Y, model="br").chosen["l2"]


def test_adam_stops_early_on_noise():
    noise, stages = np.random.default_rng(1).normal(size=(120, 30)), Stages()
    train(noise, Y, stages, encoder="mlp", l2=0.0)
    assert stages.epochs < 40


def test_the_seed_alone_decides_the_model():
    state = torch.get_rng_state()
    first, again, other = (
        train(X, Y, encoder="mlp", l2=1.0, max_epochs=3, seed=seed).predict_proba(X)
        for seed in (0, 0, 1)
    )
    assert_array_equal(first, again)
    assert (first != other).any()
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("encoder", ["linear", "mlp"])
@pytest.mark.parametrize("epochs", [1, 3, 7])
def test_an_interrupted_fit_resumes_to_the_same_model(encoder, epochs, tmp_path):
    class Log:
        def __init__(self, fails_at=None):
            self.fails_at, self.steps = fails_at, []

        def log_metrics(self, metrics, step):
            if step == self.fails_at:
                raise ConnectionError
            self.steps.append(step)

    settings, log = {"encoder": encoder, "max_epochs": 5}, Log()
    with pytest.raises(ConnectionError):
        train(X, Y, Stages(tmp_path, 0, [Log(epochs)]), **settings)
    resumed = train(X, Y, Stages(tmp_path, 0, [log]), **settings)
    assert log.steps[0] >= epochs
    assert_array_equal(resumed.predict_proba(X), train(X, Y, **settings).predict_proba(X))


@pytest.mark.parametrize("value", [2, -1, 0.5])
def test_a_label_that_is_not_binary_is_refused(value):
    y = Y.copy()
    y[7, 2] = value
    with pytest.raises(InputError, match=f"'{value}' in column 'x2'"):
        train(X, y)


def test_ctrl_c_reaches_the_caller_and_works_again():
    class Interrupter:
        def log_metrics(self, metrics, step):
            raise KeyboardInterrupt

    handler = signal.getsignal(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        train(X, Y, Stages(loggers=[Interrupter()]))
    assert signal.getsignal(signal.SIGINT) is handler


def test_a_loss_on_estimates_without_a_gradient_is_refused(monkeypatch):
    def brier(self, dist, y):
        return (dist.marginals() - y).square().sum(-1)

    monkeypatch.setattr("mlchain.losses.Logistic.per_row", brier)
    with pytest.raises(InputError, match="without a gradient at 13 targets"):
        train(np.eye(13), np.eye(13), l2=1)
