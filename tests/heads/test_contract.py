"""What every head must do. Each model config is a case, so none can be left out."""

from functools import cache

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

import mlchain
from mlchain import heads
from mlchain.config_folder import CONFIGS
from mlchain.evaluation import evaluate, suitable_decoders
from mlchain.training.defaults import make_recipe
from tests import oracle
from tests.problems import dataset_of, labels_problem, train

MODELS = sorted(path.stem for path in CONFIGS.glob("model/*.yaml"))
HEAD_OF = {name: getattr(heads, make_recipe(model=name).model.type) for name in MODELS}
LABEL_MODELS = [name for name in MODELS if HEAD_OF[name].task == "labels"]
X, Y = labels_problem(rows=200)
QUICK = {"l2": 1.0, "max_epochs": 20, "optimizer_options": {"learning_rate": 0.05}}

every_label_model = pytest.mark.parametrize("name", LABEL_MODELS)


@cache
def trained(name):
    return train(X, Y, model=name, **QUICK)


def descendants(cls):
    return {found for child in cls.__subclasses__() for found in {child, *descendants(child)}}


def test_every_head_is_public_and_has_a_config():
    ours = {cls for cls in descendants(heads.Head) if cls.__module__.startswith("mlchain.")}
    public = {cls for cls in ours if not cls.__name__.startswith("_")}
    assert public == set(HEAD_OF.values())
    assert public == {getattr(heads, name) for name in heads.__all__} - {heads.Head}


@every_label_model
def test_it_learns(name):
    predictor = trained(name)
    scores = evaluate(predictor, dataset_of(X, Y))[predictor.decoder["name"]]
    if "hamming_loss" in scores:
        assert scores["hamming_loss"] < 0.6 * np.minimum(Y.mean(0), 1 - Y.mean(0)).mean()
    assert scores["rank_loss"] < 0.3


@every_label_model
def test_its_probabilities_are_coherent(name):
    dist = trained(name).distribution(X[:7])
    sets = torch.tensor(oracle.label_sets(4), dtype=torch.float32)
    assert dist.argmax().shape == (7, 4)
    if hasattr(dist, "marginals"):
        assert ((dist.marginals() >= 0) & (dist.marginals() <= 1)).all()
    if hasattr(dist, "sample"):
        table = dist.log_prob(sets[:, None]).exp().T
        assert (table > 0).any(0).all()
        assert_allclose(table.sum(1), 1, atol=1e-4)
        assert_allclose(dist.marginals(), table @ sets, atol=1e-4)
        assert_allclose(dist.log_prob(dist.argmax()).exp(), table.amax(1), atol=1e-4)


@every_label_model
def test_it_predicts_the_same_saved_sparse_alone_or_on_a_gpu(name, tmp_path, device):
    predictor = trained(name)
    mlchain.save(predictor, tmp_path / "model")
    loaded = mlchain.load(tmp_path / "model", device)
    for decoder in suitable_decoders(predictor, dataset_of(X, Y)):
        expected = predictor.predict(X[:9], decoder)
        assert expected.shape == (9, 4)
        assert_allclose(loaded.predict(X[:9], decoder), expected, atol=1e-4)
        assert_allclose(loaded.predict(csr_array(X[:9]), decoder), expected, atol=1e-4)
        assert_allclose(loaded.predict(X[3:4], decoder), expected[3:4], atol=1e-4)
        assert loaded.predict(X[:0], decoder).shape == (0, 4)


@every_label_model
def test_constant_labels_and_more_labels_than_rows(name):
    x, y = labels_problem(rows=12, labels=14)
    y[:, 0], y[:, 1] = 0, 1
    prediction = train(x, y, model=name, **QUICK).predict(x, "argmax")
    assert prediction.shape == (12, 14)
    assert_array_equal(prediction[:, :2], y[:, :2])


@every_label_model
def test_one_label(name):
    assert train(X, Y[:, :1], model=name, **QUICK).predict(X, "argmax").shape == (200, 1)


@every_label_model
def test_it_works_inside_a_users_network(name, device):
    recipe, kind = make_recipe(model=name), HEAD_OF[name]
    x, y = torch.tensor(X, dtype=torch.float32), torch.tensor(Y, dtype=torch.float32)
    head = kind(5, **trained(name).model.parts["head"].arguments).to(device)
    backbone = torch.nn.Linear(5, 5).to(device)
    with torch.inference_mode(), torch.autocast(device.type, torch.bfloat16):
        assert head.eval()(backbone(x.to(device))).argmax().device.type == device.type
    if not any(parameter.requires_grad for parameter in head.parameters()):
        return
    with torch.autocast(device.type, torch.bfloat16):
        loss = recipe.make_loss()(head.train()(backbone(x.to(device))), y.to(device))
    loss.backward()
    assert loss.dtype == torch.float32
    assert backbone.weight.grad.isfinite().all()
    assert backbone.weight.grad.abs().sum() > 0
