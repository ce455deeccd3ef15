import copy
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array, csr_matrix
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer, r2_score, roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from mlchain import InputError, MultiLabelClassifier, MultiTargetRegressor
from mlchain.data.splitters import MultiLabelKFold
from tests.problems import labels_problem

X, Y = labels_problem()
REALS = X[:, :2] @ [[1, 2], [-1, 0.5]] + 0.1 * np.random.default_rng(1).normal(size=(len(X), 2))
both = pytest.mark.parametrize(
    ("kind", "y"), [(MultiLabelClassifier, Y), (MultiTargetRegressor, REALS)]
)


def exemptions(estimator):
    weights = (
        "It asks for 1e-7, which a float32 fit cannot give, and scaling and the validation "
        "split count each row once. test_weights_count_as_repeats covers the rest."
    )
    return {f"check_sample_weight_equivalence_on_{s}_data": weights for s in ("dense", "sparse")}


@estimator_checks.parametrize_with_checks(
    [MultiLabelClassifier(), MultiTargetRegressor(l2=1.0, max_epochs=3)],
    expected_failed_checks=exemptions,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_the_marginal_mode_rounds_the_probabilities():
    classifier = MultiLabelClassifier(decoder="marginal_mode", l2=1.0)
    estimator_checks.check_classifier_multioutput("MultiLabelClassifier", classifier)


@both
def test_weights_count_as_repeats(kind, y):
    weight = np.arange(len(X)) % 4
    model = kind(l2=1.0, standardize=False, validation_fraction=0)
    answer = "predict_proba" if kind is MultiLabelClassifier else "predict"
    weighted, repeated, plain = (
        getattr(clone(model).fit(*data), answer)(X)
        for data in [(X, y, weight), (X.repeat(weight, 0), y.repeat(weight, 0)), (X, y)]
    )
    assert_allclose(weighted, repeated, atol=5e-3)
    assert np.abs(weighted - plain).max() > 0.02


@pytest.mark.parametrize("values", [("no", "yes"), (-1, 1), (False, True), (2.0, 7.0)])
def test_a_flat_y_is_logistic_regression(values):
    y = np.array(values)[Y[:, 0].astype(int)]
    ours = MultiLabelClassifier(l2=2.0, standardize=False).fit(X, y)
    peer = LogisticRegression(C=0.5, tol=1e-8).fit(X, y)
    assert_array_equal(ours.classes_, values)
    assert_allclose(ours.predict_proba(X), peer.predict_proba(X), atol=2e-3)
    assert ours.predict(X).dtype == y.dtype
    assert ours.score(X, y) == peer.score(X, y)


def test_a_flat_y_may_have_gaps():
    y = pd.Series(np.where(Y[:, 0], "spam", "ham")).mask(np.arange(len(X)) % 3 == 0)
    classifier = MultiLabelClassifier(l2=1.0).fit(X, y)
    assert classifier.classes_.tolist() == ["ham", "spam"]
    assert classifier.score(X, y) == (classifier.predict(X) == y)[y.notna()].mean() > 0.85


def test_multi_class_targets():
    y = np.array(["low", "medium", "high"])[np.digitize(X[:, :2], [-0.5, 0.5])]
    several = MultiLabelClassifier("multiclass_chain", l2=0.1).fit(X, y)
    one = clone(several).fit(X, y[:, 0])
    assert min(several.score(X, y), one.score(X, y[:, 0])) > 0.9
    assert (several.classes_[1][several.predict_proba(X)[1].argmax(1)] == y[:, 1]).mean() > 0.9
    assert_array_equal(one.classes_[one.predict_proba(X).argmax(1)], one.predict(X))


@pytest.mark.parametrize("dtype", [bool, np.int8, np.int64, np.float64])
@pytest.mark.parametrize("labels", [1, 4])
def test_shapes_and_types(dtype, labels):
    classifier = MultiLabelClassifier(l2=1.0).fit(X, Y[:, :labels].astype(dtype))
    for rows in (0, 1, 5):
        assert classifier.predict(X[:rows]).shape == (rows, labels)
        assert classifier.predict_proba(X[:rows]).shape == (rows, labels)
    assert classifier.predict(X).dtype == dtype
    assert classifier.predict(X, "ranking").dtype == np.float32


@pytest.mark.parametrize("value", [2, -1])
def test_a_third_value_is_refused(value):
    y = Y.copy()
    y[7, 2] = value
    with pytest.raises(InputError, match=f"'{value}' in column 'y2'"):
        MultiLabelClassifier().fit(X, y)
    with pytest.raises(InputError, match=f"'{value}' in column 'c'"):
        MultiLabelClassifier().fit(X, pd.DataFrame(y, columns=list("abcd")))


@both
def test_a_pipeline_in_a_grid_search(kind, y):
    grid = {f"{kind.__name__.lower()}__l2": [1e5, 0.1]}
    search = GridSearchCV(make_pipeline(PCA(), kind()), grid, cv=MultiLabelKFold(2)).fit(X, y)
    assert search.best_index_ == 1
    assert search.predict(X).shape == y.shape


@pytest.mark.parametrize("labels", [1, 2, 4])
@pytest.mark.parametrize("method", ["predict", "predict_proba"])
def test_cross_val_predict(method, labels):
    y, classifier = Y[:, :labels], MultiLabelClassifier(l2=1.0)
    found = cross_val_predict(
        classifier,
        X,
        y,
        cv=[(np.r_[:60], np.r_[60:120]), (np.r_[60:120], np.r_[:60])],
        method=method,
    )
    assert_allclose(found[60:], getattr(classifier.fit(X[:60], y[:60]), method)(X[60:]))


def test_a_scorer_of_probabilities_sees_two_labels_as_two():
    classifier = MultiLabelClassifier(l2=1.0).fit(X, Y[:, :2])
    expected = roc_auc_score(Y[:, :2], classifier.predict_proba(X))
    assert get_scorer("roc_auc")(classifier, X, Y[:, :2]) == expected


@both
def test_frames_are_matched_by_name(kind, y):
    x = pd.DataFrame(X, columns=list("abcde")).assign(f=np.where(X[:, 0] > 0, "up", "down"))
    x.loc[3, "b"] = np.nan
    y = pd.DataFrame(y).add_prefix("target")
    model = pickle.loads(pickle.dumps(kind(l2=1.0).fit(x, y)))
    assert model.feature_names_in_.tolist() == list(x)
    assert model.target_names_.tolist() == list(y)
    assert_array_equal(model.predict(x.iloc[:, ::-1]), model.predict(x))
    assert model.score(x, y.iloc[:, ::-1]) == model.score(x, y) > 0.6
    assert not hasattr(model.fit(X, y), "feature_names_in_")


def test_scores_leave_out_what_was_not_observed():
    y = REALS.copy()
    y[::2, 0] = np.nan
    regressor = MultiTargetRegressor(l2=1.0).fit(X, y)
    found = regressor.predict(X)
    expected = r2_score(y[1::2, 0], found[1::2, 0]), r2_score(y[:, 1], found[:, 1])
    assert regressor.score(X, y) == pytest.approx(np.mean(expected))
    classifier = MultiLabelClassifier(l2=1.0).fit(X, Y)
    y = classifier.predict(X[:3])
    y[0], y[1, 0], y[2, 0] = np.nan, np.nan, 1 - y[2, 0]
    assert classifier.score(X[:3], y) == 0.5


@pytest.mark.parametrize("form", [csr_array, csr_matrix, torch.tensor, np.ndarray.tolist])
def test_every_storage_gives_the_same_model(form):
    x = np.where(X > 0.5, X, 0)
    expected = MultiLabelClassifier().fit(x, Y).predict_proba(x)
    found = MultiLabelClassifier().fit(form(x), form(Y))
    assert_allclose(found.predict_proba(form(x)), expected, atol=5e-3)
    assert 0 < found.score(form(x), form(Y)) == found.score(x, Y)


def test_a_users_module_is_copied_and_trained():
    torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.Linear(5, 16), torch.nn.Tanh())
    before = copy.deepcopy(module)
    options = {"l2": 0.1, "max_epochs": 30, "optimizer_options": {"learning_rate": 0.05}}
    classifier = clone(MultiLabelClassifier(encoder=module, **options))
    assert pickle.loads(pickle.dumps(classifier.fit(X, Y))).score(X, Y) > 0.6
    assert classifier.encoder[0].weight.equal(before[0].weight)
    assert not classifier.predictor_.model.encoder.module[0].weight.equal(before[0].weight)


@both
@pytest.mark.parametrize("encoder", ["linear", "mlp"])
def test_it_leaves_no_trace(kind, y, encoder, capfd, caplog, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    state = torch.get_rng_state(), np.random.get_state()[1]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        kind(encoder=encoder, max_epochs=2).fit(X, y).predict(X)
    assert (capfd.readouterr(), caplog.records, caught) == (("", ""), [], [])
    assert not list(tmp_path.iterdir())
    assert torch.get_rng_state().equal(state[0])
    assert_array_equal(np.random.get_state()[1], state[1])


def test_a_model_of_the_other_kind_is_refused():
    with pytest.raises(InputError, match="not one for MultiTargetRegressor"):
        MultiTargetRegressor("pcc").fit(X, Y)
