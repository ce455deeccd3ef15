"""Binary relevance and chains over scikit-learn classifiers."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.multioutput import ClassifierChain
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import mlchain
from mlchain import decoders
from mlchain.errors import InputError
from tests.problems import constant_feature, labels_problem

X, Y = labels_problem()


def test_a_chain_of_trees_gives_true_marginals_and_the_joint_mode():
    x, y = constant_feature({"00": 40, "10": 28, "11": 32})
    predictor = mlchain.fit_classifiers(DecisionTreeClassifier(), x, y, chain=True)
    assert_allclose(predictor.predict_proba(x[:1]), [[0.6, 0.32]], atol=1e-5)
    assert predictor.predict(x[:1], "greedy").tolist() == [[1, 1]]
    assert predictor.predict(x[:1], "joint_mode").tolist() == [[0, 0]]


@pytest.mark.parametrize("labels", [3, 14])
def test_greedy_search_is_scikit_learns_chain(labels):
    x, y = labels_problem(labels=labels)
    x = (x - x.mean(0)) / x.std(0)
    order = np.roll(range(labels), 1).tolist()
    peer = ClassifierChain(LogisticRegression(), order=order).fit(x, y)
    predictor = mlchain.fit_classifiers(LogisticRegression(), x, y, chain=True, order=order)
    assert_array_equal(predictor.predict(x, "greedy"), peer.predict(x))


@pytest.mark.parametrize("chain", [False, True])
@pytest.mark.parametrize("classifier", [GradientBoostingClassifier(n_estimators=10), LinearSVC()])
def test_every_decoder_serves_them_also_with_a_constant_label(classifier, chain, device):
    y = np.c_[Y, np.zeros(len(Y))]
    predictor = mlchain.fit_classifiers(classifier, X, y, chain=chain).to(device)
    dist = predictor.distribution(X[:1])
    served = [d for d in map(decoders.named, decoders.BY_NAME) if hasattr(dist, d.needs)]
    names = [d.name for d in served if not d.needs_fit]
    assert {"marginal_mode", "joint_mode", "f_measure", "ranking", "beam", "epsilon"} <= set(names)
    for name in names:
        assert predictor.predict(X[:0], name).shape == (0, 5)
        prediction = predictor.predict(X, name)
        if name == "ranking":
            assert prediction[y == 1].mean() > prediction[y == 0].mean()
        elif name == "top_k":
            assert (prediction.sum(1) == decoders.TopK().k).all()
        else:
            assert np.nanmean(abs(prediction - y)) < 0.12


def test_sparse_rows_stay_sparse_and_a_classifier_is_asked_once_a_label(monkeypatch):
    x = csr_array((np.random.default_rng(0).random((120, 500)) < 0.02).astype(float))
    predictor = mlchain.fit_classifiers(DecisionTreeClassifier(), x, Y, chain=True)
    asked, ask = [], DecisionTreeClassifier.predict_proba
    monkeypatch.setattr(
        DecisionTreeClassifier, "predict_proba", lambda tree, x: asked.append(x) or ask(tree, x)
    )
    draws = predictor.distribution(x).sample((50,))
    assert (draws == torch.tensor(Y)).float().mean() > 0.99
    assert len(asked) == 4 and all(matrix.format == "csr" for matrix in asked)


def test_binary_relevance_leaves_gaps_out():
    x, y = constant_feature({"00": 30, "11": 10, "1?": 60})
    predictor = mlchain.fit_classifiers(DecisionTreeClassifier(), x, y)
    assert_allclose(predictor.predict_proba(x[:1]), [[0.7, 0.25]], atol=1e-5)
    with pytest.raises(InputError, match="every label observed"):
        mlchain.fit_classifiers(DecisionTreeClassifier(), x, y, chain=True)


def test_saving_and_regressors_are_refused(tmp_path):
    with pytest.raises(InputError, match="Python object"):
        mlchain.save(mlchain.fit_classifiers(DecisionTreeClassifier(), X, Y), tmp_path / "model")
    assert not (tmp_path / "model").exists()
    with pytest.raises(InputError, match="classifier object"):
        mlchain.fit_classifiers(LinearRegression(), X, Y)
