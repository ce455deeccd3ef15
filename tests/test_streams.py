import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse

from mlchain import InputError, MultiLabelClassifier, MultiTargetRegressor, prequential
from tests.problems import labels_problem


@pytest.fixture(autouse=True)
def short_warm_up(monkeypatch):
    monkeypatch.setattr("mlchain.streams.WARM_UP_ROWS", 40)


def in_batches(x, y, size):
    return [(x[i : i + size], y[i : i + size]) for i in range(0, len(y), size)]


def log_loss(classifier, x, y):
    return float(-classifier.predictor_.distribution(x).log_prob(torch.tensor(y)).mean())


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, pd.DataFrame, np.ndarray.tolist])
def test_a_stream_that_starts_with_one_row_reaches_the_fit_of_its_first_rows(form):
    x, y = labels_problem(40)
    classifier = MultiLabelClassifier(l2=1)
    for some, labels in in_batches(x, y, 1):
        classifier.partial_fit(form(some), labels)
    expected = MultiLabelClassifier(l2=1).fit(x, y).predict_proba(x)
    assert classifier.predict_proba(x) == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("size", [7, 500])
def test_later_rows_close_most_of_the_gap_to_a_fit_on_all(device, size):
    x, y = labels_problem(5000)
    classifier = MultiLabelClassifier(l2=1, device=str(device)).partial_fit(x[:40], y[:40])
    before = log_loss(classifier, x[4000:], y[4000:])
    for batch in in_batches(x[40:4000], y[40:4000], size):
        classifier.partial_fit(*batch)
    best = log_loss(MultiLabelClassifier(l2=1).fit(x[:4000], y[:4000]), x[4000:], y[4000:])
    assert log_loss(classifier, x[4000:], y[4000:]) - best < 0.5 * (before - best)


def test_a_regressor_follows_a_change_and_keeps_no_rows():
    x = np.random.default_rng(0).normal(size=(3000, 2))
    y = x + 0.3 * np.random.default_rng(1).normal(size=x.shape)
    regressor = MultiTargetRegressor(l2=1).fit(x[:100], y[:100])
    before, sizes = regressor.score(x, y + 1), []
    for batch in in_batches(x, y + 1, 1000):
        regressor = pickle.loads(saved := pickle.dumps(regressor.partial_fit(*batch)))
        sizes.append(len(saved))
    assert before < 0.1
    assert regressor.score(x, y + 1) > 0.5
    assert max(sizes) < 1.1 * min(sizes)


def test_classes_may_arrive_late_but_not_after_the_warm_up():
    x, y = np.eye(3)[np.arange(45) // 15], np.array(["ant", "bee", "cat"]).repeat(15)
    classifier = MultiLabelClassifier(model="multiclass_chain", l2=1)
    for batch in in_batches(x, y, 15):
        classifier.partial_fit(*batch, classes=["ant", "bee", "cat"])
    assert classifier.partial_fit(x[::5], y[::5]).predict(np.eye(3)).tolist() == [*y[::15]]
    with pytest.raises(InputError, match="class that the model lacks"):
        classifier.partial_fit(x[:1], ["dog"])


def test_a_bad_batch_leaves_the_model_as_it_was():
    x, y = labels_problem()
    classifier = MultiLabelClassifier(l2=1).fit(x, y).partial_fit(x, y)
    before = classifier.predict_proba(x)
    for batch in ((x[:, :2], y), (x, y[:, :2]), (x, y + 2), (x[:5], y), (x * 1e30, 1 - y)):
        with pytest.raises(InputError):
            classifier.partial_fit(*batch)
    assert (classifier.predict_proba(x) == before).all()


@pytest.mark.parametrize(
    ("settings", "cause"), [({"model": "mlknn"}, "gradient"), ({"conformal": 0.5}, "held-out")]
)
def test_what_cannot_go_on_learning_says_so(settings, cause):
    x, y = labels_problem()
    with pytest.raises(InputError, match=cause):
        MultiLabelClassifier(l2=1, **settings).fit(x, y).partial_fit(x, y)


def test_each_batch_is_scored_before_it_is_learned():
    batches, wrong = in_batches(*labels_problem(95), 20), []
    classifier = MultiLabelClassifier(l2=1).partial_fit(*batches[0])
    for x, y in batches[1:]:
        wrong += (classifier.predict(x) != y).tolist()
        classifier.partial_fit(x, y)
    history = prequential(MultiLabelClassifier(l2=1), iter(batches))
    assert [record["rows"] for record in history] == [20, 40, 60, 75]
    expected = [np.mean(wrong[: record["rows"]]) for record in history]
    assert [record["hamming_loss"] for record in history] == pytest.approx(expected)


def test_an_empty_batch_and_unpaired_batches_are_named():
    x, y = labels_problem()
    classifier = MultiLabelClassifier(l2=1).fit(x, y)
    with pytest.raises(InputError, match="has no rows"):
        classifier.partial_fit(x[:0], y[:0])
    with pytest.raises(InputError, match="as pairs"):
        prequential(classifier, (x, y))
