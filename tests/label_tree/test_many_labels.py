"""Label trees as users meet them: from a file to the scores and the predictions."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

import mlchain
from mlchain.benchmarks.many_labels import generate
from mlchain.data.arrays import as_table
from mlchain.data.sparse_labels import sparse_binary
from mlchain.data.table import Column, Table
from mlchain.data.targets import binary
from mlchain.errors import InputError
from mlchain.evaluation import evaluate
from tests.problems import dataset_of, labels_problem, train

X, Y = labels_problem(rows=80)


def tree(x=X, y=Y, **choices):
    return train(x, y, model="label_tree", **choices)


@pytest.mark.parametrize("model", ["pcc", "br", "lp", "auto"])
def test_other_models_refuse_many_labels_before_making_them_dense(model):
    data = dataset_of(np.ones((2000, 1)), csr_array((2000, 100_000)))
    tracemalloc.start()
    with pytest.raises(InputError, match=r"100,000 labels.*model=label_tree"):
        train(data.features, data.targets, model=model)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


def test_many_labels_default_to_the_top_five():
    data = generate(2500, 3300)
    training, test = data.take(slice(3000)), data.take(slice(3000, None))
    predictor = tree(training.features, training.targets, l2=0.1)
    labels, p = predictor.top_labels(test.features)
    hits = np.take_along_axis(test.targets.values.toarray(), labels, 1)
    (name, scores), *others = evaluate(predictor, test).items()
    assert (predictor.decoder, name, others) == ({"name": "top_k", "k": 5}, "top_k", [])
    assert scores["precision_at_5"] == pytest.approx(hits.mean())
    assert scores["precision_at_1"] > 0.5
    assert_allclose(p, np.take_along_axis(predictor.predict_proba(test.features), labels, 1), 1e-4)
    with pytest.raises(InputError, match="top_labels"):
        predictor.predict(csr_array((1_000_000, training.features.values.shape[1])))


def test_the_units_of_a_bags_columns_do_not_matter():
    random = np.random.default_rng(0)
    x = random.poisson(0.1, (80, 120)) + 3.0 * np.eye(120)[0] * Y[:, :1] + np.eye(120)[1]
    scaled = csr_array(x * random.uniform(0.1, 10, 120))
    assert_allclose(tree(scaled, l2=1).predict_proba(scaled), tree(x, l2=1).predict_proba(x), 0.02)


def test_a_tree_saved_without_padding_predicts_as_it_did():
    predictor = mlchain.load(Path(__file__).parent / "saved_without_padding")
    then = [
        [0.259661, 0.358394, 0.381669],
        [0.429185, 0.196046, 0.374618],
        [0.503231, 0.194534, 0.302085],
    ]
    assert_allclose(predictor.predict_proba(csr_array(np.tri(100)[[0, 6, 40]])), then, atol=2e-6)


def test_a_tree_of_words_predicts_the_same_once_saved(tmp_path):
    data = generate(80, 200)
    predictor = tree(data.features, data.targets, l2=0.1)
    mlchain.save(predictor, tmp_path / "model")
    loaded = mlchain.load(tmp_path / "model")
    assert loaded.model.head.tree.padding > 0
    assert_allclose(loaded.predict_proba(data.features), predictor.predict_proba(data.features))


@pytest.mark.parametrize("text", ['{"x0": ["x1", "x2"]}', "x0:\n  - x1\n  - x2\n"])
def test_a_hierarchy_file_adds_parents_to_training_and_test_rows(text, tmp_path):
    (tmp_path / "tree").write_text(text)
    names = tuple(Column(f"x{label}") for label in range(4))
    bare, full = Y * [0, 1, 1, 1], np.column_stack([Y[:, 1:3].any(1), Y[:, 1:]])
    bare, full = Table(bare, names), Table(full, names)
    predictor = tree(X, bare, model_options={"hierarchy": str(tmp_path / "tree")})
    mlchain.save(predictor, tmp_path / "model")
    scores = evaluate(mlchain.load(tmp_path / "model"), dataset_of(X, bare))
    assert scores == evaluate(predictor, dataset_of(X, full))
    assert scores["joint_mode"]["hamming_loss"] < 0.2


def test_a_hierarchy_file_with_a_slip_is_refused_until_its_label_has_an_entry(tmp_path):
    y = Table(Y, tuple(map(Column, ["mouse", "horse", "car", "boat"])))
    options = {"hierarchy": str(tmp_path / "tree")}
    (tmp_path / "tree").write_text("animal: [mouse, horse, goat]\n")
    with pytest.raises(InputError, match=r"'goat' is not a label.*add the entry 'boat': \[\]"):
        tree(X, y, model_options=options)
    (tmp_path / "tree").write_text("animal: [mouse, horse, goat]\n'boat': []\ncar:\nbus:\n")
    assert tree(X, y, model_options=options).model.head.tree.leaves == [2, 2]


def test_rules_and_calibration_apply():
    prediction = tree(rules={"hierarchy": {0: [1]}, "at_least": 1}, calibrate=True).predict(X)
    assert prediction.any(1).all()
    assert (prediction[:, 0] >= prediction[:, 1]).all()


def test_unlabelled_rows_are_left_out_and_other_gaps_refused():
    y = np.vstack([Y, np.full((5, 4), np.nan)])
    x, plain = np.vstack([X, X[:5]]), {"standardize": False, "l2": 1}
    assert_allclose(tree(x, y, **plain).predict_proba(X), tree(**plain).predict_proba(X))
    y[0, 0] = np.nan
    with pytest.raises(InputError, match="not observed"):
        tree(x, y)


@pytest.mark.parametrize("choice", [{"loss": "focal"}, {"encoder": "mlp"}, {"self_training": 1}])
def test_settings_that_a_tree_would_ignore_are_refused(choice):
    with pytest.raises(InputError, match=next(iter(choice))):
        tree(**choice)


def test_sparse_labels_are_the_dense_ones():
    for cells in [["yes", 0], ["no", 1], [None, 1]], csr_array([[1, np.nan], [0, 1]]):
        assert_allclose(sparse_binary(as_table(cells)).toarray(), binary(as_table(cells)))
    with pytest.raises(InputError, match="row 1: '2' in column 'x1'"):
        sparse_binary(as_table(csr_array([[1, 0], [0, 2]])))


@pytest.mark.parametrize("calibrate", [False, True])
def test_a_parent_stays_likelier_than_the_labels_below_it(calibrate, tmp_path):
    options = {"hierarchy": {0: ["group"], "group": [1], 1: [2]}}
    data = dataset_of(X, Table(Y, tuple(map(Column, "0123"))))
    trained = tree(data.features, data.targets, model_options=options, calibrate=calibrate, l2=0.01)
    mlchain.save(trained, tmp_path / "model")
    predictor, rows, nan = mlchain.load(tmp_path / "model"), 3 * X, np.nan
    p = predictor.predict_proba(rows)
    assert (p[:, :2] >= p[:, 1:3] - 1e-6).all()

    def given(*labels):
        return predictor.predict_proba(rows, np.tile(labels, (len(rows), 1)))

    assert_allclose(given(nan, nan, 1, nan), np.where([1, 1, 1, 0], 1, p))
    assert_allclose(given(nan, 0, nan, nan), np.where([0, 1, 1, 0], 0, p))
    with pytest.raises(InputError, match="one above it"):
        given(0, nan, 1, nan)


def test_one_hierarchy_file_serves_the_tree_and_the_rules(tmp_path):
    (path := tmp_path / "tree.json").write_text('{"x0": ["x1"], "x2": []}', "utf-16")
    settings = {"hierarchy": str(path)}
    predictor = tree(model_options=settings, rules=settings)
    assert predictor.model.head.implied.tolist() == [0]
    assert predictor.decisions.rules.children == {0: [1], 2: []}
    path.write_text("x0: [x1]\nx0: [x2]")
    with pytest.raises(InputError, match="several entries for 'x0'"):
        tree(model_options=settings)
