"""Forests against scikit-learn's own answers, and ML-kNN against its definition."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.tree import DecisionTreeClassifier

import mlchain
from mlchain import heads
from mlchain.adapters.forests import grow
from mlchain.data.tensors import to_features
from mlchain.distributions import base
from mlchain.errors import InputError
from mlchain.heads.leaves import Leaves
from mlchain.training.defaults import make_recipe
from mlchain.training.fit import fit
from tests.problems import constant_feature, dataset_of, labels_problem, train

X, Y = (part.astype(np.float32) for part in labels_problem(rows=150, features=8))
X[np.abs(X) < 0.6] = 0
FORMS = [np.asarray, csr_array]


@pytest.mark.parametrize("form", FORMS)
def test_leaves_and_marginals_are_scikit_learns(form, device, monkeypatch):
    monkeypatch.setattr(base, "CPU_CHUNK", 200)
    torch.manual_seed(0)
    peer = ExtraTreesRegressor(
        7, min_samples_leaf=3, max_features="sqrt", random_state=int(torch.randint(2**31, ()))
    ).fit(form(X[:100]), Y[:100])
    torch.manual_seed(0)
    arguments = heads.Forest.prepare(
        to_features(form(X[:100])), torch.tensor(Y[:100]), trees=7, min_samples_leaf=3, backoff=0
    )
    forest, x = heads.Forest(8, **arguments).to(device), to_features(form(X), device)
    assert_array_equal(forest.leaves(x).cpu() - arguments["roots"], peer.apply(X))
    assert_allclose(forest(x).marginals().cpu(), peer.predict(X), atol=1e-5)


def test_a_threshold_between_neighbouring_floats_keeps_them_apart():
    x = (1000 + torch.arange(8.0) * 2**-14)[:, None]
    nodes = grow(x, torch.arange(8.0)[:, None], None, "decision_tree", 1)
    assert len(Leaves(1, **nodes)(x).unique()) == 8


def test_a_cycle_is_refused():
    with pytest.raises(InputError, match="after their parent"):
        Leaves(1, torch.tensor([0]), torch.zeros(2), torch.zeros(2), torch.tensor([[1, 1], [0, 0]]))


def test_a_decision_tree_is_the_multi_output_gini_tree():
    x, y = labels_problem()
    peer = DecisionTreeClassifier(min_samples_leaf=20).fit(x, y)
    options = {"min_samples_leaf": 20, "backoff": 0}
    found = train(x, y, model="decision_tree", model_options=options).predict_proba(x)
    assert_allclose(found, np.array(peer.predict_proba(x))[..., 1].T, atol=1e-5)


def test_a_forest_weighs_rows_and_backs_off():
    x, y = constant_feature({"00": 1, "10": 1, "11": 1})
    recipe = make_recipe(model="extra_trees", model_options={"trees": 3})
    dist = fit(replace(dataset_of(x, y), weights=np.array([40, 28, 32])), recipe).distribution(
        x[:1]
    )
    assert_allclose(dist.log_prob_table().exp(), [[0.4, 0, 0.28, 0.32]], atol=2e-3)
    assert dist.log_prob(torch.tensor([[0, 1]])).isfinite()


@pytest.mark.parametrize("form", FORMS)
def test_mlknn_follows_its_definition(form, device, monkeypatch):
    monkeypatch.setattr(base, "CPU_CHUNK", 200)
    x, y, k = X[:100], Y[:100].copy(), 4
    y[::7, 1] = np.nan
    distances = ((X[:, None].astype(float) - x) ** 2).sum(-1) + np.eye(150, 100) * 1e9
    counts = (y == 1)[distances.argsort(kind="stable")[:, :k]].sum(1)
    expected = np.zeros((50, 4))
    for label in range(4):
        joint = []
        for value in (0, 1):
            seen = np.bincount(counts[:100][y[:, label] == value, label], minlength=k + 1)
            joint.append((seen.sum() + 1) * (seen + 1) / (seen.sum() + k + 1))
        expected[:, label] = (joint[1] / sum(joint))[counts[100:, label]]
    head = heads.MLkNN(
        8, **heads.MLkNN.prepare(to_features(form(x)), torch.tensor(y), neighbours=k)
    )
    for query in FORMS:
        found = head.to(device)(to_features(query(X[100:]), device)).marginals()
        assert_allclose(found.cpu(), expected, atol=1e-5)


@pytest.mark.parametrize("model", ["mlknn", "extra_trees"])
def test_a_model_of_sparse_rows_is_saved_and_takes_no_encoder(model, tmp_path):
    x = csr_array((np.random.default_rng(0).random((150, 300)) < 0.02).astype(np.float32))
    predictor = train(x, Y, model=model)
    mlchain.save(predictor, tmp_path / "model")
    loaded = mlchain.load(tmp_path / "model")
    assert_allclose(loaded.predict_proba(x), predictor.predict_proba(x))
    assert loaded.predict(x[:0]).shape == (0, 4)
    assert train(x[:1], Y[:1], model=model).predict(x[:1]).tolist() == Y[:1].tolist()
    with pytest.raises(InputError, match="cannot train an encoder"):
        train(x, Y, model=model, encoder="mlp")
    with pytest.raises(InputError, match="not fitted by a loss"):
        train(x, Y, model=model, loss="cost_sensitive")


def test_trees_refuse_gaps_and_bad_options():
    with pytest.raises(InputError, match="every label observed"):
        train(*constant_feature({"00": 5, "1?": 5}), model="random_forest")
    with pytest.raises(InputError, match="max_features"):
        train(X, Y, model="random_forest", model_options={"max_features": "many"})
