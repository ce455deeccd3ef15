"""Gaps in the labels, rows without labels, and very many labels."""

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from mlchain import InputError, MultiLabelClassifier
from mlchain.data.files import read_dataset
from mlchain.data.named import locate
from mlchain.data.targets import binary
from mlchain.data.text import TfIdf
from mlchain.training import fit, procedure
from mlchain.training.self_training import likeliest_rows
from tests.problems import constant_feature, labels_problem, train


def public(name, folder):
    files = locate(name, folder)
    training = read_dataset(files.train, files.labels)
    parts = training, read_dataset(files.test, like=training.schema)
    return [array for part in parts for array in (part.features, binary(part.targets))]


def test_yeast_with_two_fifths_of_its_labels_hidden(data_dir):
    x, y, x_test, y_test = public("yeast", data_dir)
    y[np.random.default_rng(0).random(y.shape) < 0.4] = np.nan
    classifier = MultiLabelClassifier().fit(x, y)
    assert abs(classifier.predict_proba(x_test).sum(1).mean() - 4.25) < 0.25
    assert (classifier.predict(x_test, "marginal_mode") != y_test).mean() < 0.21


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_a_chain_learns_from_gaps_on_either_side(order):
    counts = {"00": 40, "10": 28, "11": 32, "0?": 40, "1?": 60, "?0": 68, "?1": 32, "??": 9}
    x, y = constant_feature(counts)
    predictor = train(x, y, l2=0.0, model_options={"order": order})
    assert_allclose(predictor.predict_proba(x[:1]), [[0.6, 0.32]], atol=0.005)


def test_a_question_mark_in_a_frame_is_a_gap():
    x, y = labels_problem()
    y[::3, 1] = np.nan
    frame = pd.DataFrame(y).map(lambda cell: "?" if np.isnan(cell) else f"{cell:g}")
    assert_array_equal(*(train(x, t, l2=1.0).predict_proba(x) for t in (y, frame)))


def test_rows_without_labels_only_help_to_scale_by_default():
    x, y = labels_problem()
    y[60:] = np.nan
    whole, part = (train(x[:n], y[:n], standardize=False) for n in (120, 60))
    assert_array_equal(whole.predict_proba(x), part.predict_proba(x))


def test_self_training_keeps_each_labels_rate():
    marginals = torch.tensor([[0.1, 0.9], [0.3, 0.8], [0.2, 0.7], [0.0, 0.95]])
    found = likeliest_rows(marginals, torch.tensor([0.25, 0.5]))
    assert found.tolist() == [[0, 1], [1, 0], [0, 0], [0, 1]]


# Validation picks `focus` here, which itself makes up for much of the lack of labels.
@pytest.mark.parametrize(("focus", "gain"), [(0.0, 0.03), (None, 0.0)])
def test_self_training_helps_with_few_labelled_texts(data_dir, focus, gain):
    x, y, x_test, y_test = public("medical", data_dir)
    y[np.random.default_rng(0).permutation(len(y))[60:]] = np.nan
    without, with_it = (
        MultiLabelClassifier(self_training=rounds, focus=focus).fit(x, y).score(x_test, y_test)
        for rounds in (0, 3)
    )
    assert with_it > without + gain


def test_self_training_refuses_real_targets():
    x, y = labels_problem(rows=20)
    y[10:] = np.nan
    with pytest.raises(InputError, match="needs 0/1 labels"):
        train(x, y, model="independent_regression", self_training=1, l2=1.0)


def test_many_labels_shorten_the_vocabulary(monkeypatch):
    monkeypatch.setattr(fit, "MAX_LBFGS_WEIGHTS", 4000)
    monkeypatch.setattr(fit, "MIN_TERMS", 1)
    texts, y = (
        [f"this is about topic{i % 20} w{i}" for i in range(100)],
        np.eye(20)[np.arange(100) % 20],
    )
    predictor = train(texts, y, l2=0.01)
    assert sum(parameter.numel() for parameter in predictor.model.parameters()) <= 4000
    assert TfIdf.fit(texts).width * 20 > 4000
    assert_array_equal(predictor.predict(texts), y)


def test_a_sample_of_many_labels_settles_the_penalty(monkeypatch):
    x, y = labels_problem(labels=20)
    expected = train(x, y, model="br")
    monkeypatch.setattr(procedure, "SELECTION_LABELS", 8)
    monkeypatch.setattr(procedure, "SELECTION_WEIGHTS", 0)
    found = train(x, y, model="br")
    assert 0.3 < found.chosen["l2"] / expected.chosen["l2"] < 3.3
    refitted = train(x, y, model="br", l2=found.chosen["l2"])
    assert_array_equal(found.predict_proba(x), refitted.predict_proba(x))
