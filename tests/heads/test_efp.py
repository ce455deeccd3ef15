"""The plug-in rules for the F-measure."""

import numpy as np
import pytest
import torch
from hypothesis import given
from numpy.testing import assert_allclose

from mlchain import decoders
from mlchain.distributions import SizedLabels
from mlchain.errors import InputError
from tests import oracle
from tests.examples import chain, example, factorized, label_counts, seeds
from tests.problems import constant_feature, labels_problem, train


@pytest.mark.parametrize("scale", [1.5, 150])
@given(seeds, label_counts)
def test_true_size_marginals_give_the_best_f_measure(scale, seed, count):
    _, table = example(chain, seed, count, scale=scale)
    sets = oracle.label_sets(count)
    joint = np.einsum("bk,ki,ks->bsi", table, sets, sets.sum(1)[:, None] == np.arange(1, count + 1))
    logits = torch.tensor(np.c_[joint.sum(1), table[:, 0]]).clamp(max=1).logit()
    dist = SizedLabels(logits, torch.tensor(joint + 1e-300).log())
    risk = oracle.risk(table, oracle.f_loss, decoders.FMeasure()(dist))
    assert_allclose(risk, oracle.bayes_risk(table, oracle.f_loss), atol=1e-9)


def test_it_learns_size_marginals_and_is_right_where_independence_is_not():
    x, y = constant_feature({"000": 46, "100": 14, "111": 40})
    efp = train(x, y, model="efp", l2=0)
    positive, empty = efp.distribution(x[:1]).size_marginals()
    assert_allclose(positive[0], [[0.14, 0, 0.4], [0, 0, 0.4], [0, 0, 0.4]], atol=2e-3)
    assert_allclose(empty, 0.46, atol=2e-3)
    x, y = constant_feature({"000": 52, "100": 8, "111": 40})
    assert train(x, y, model="efp", l2=0).predict(x[:1]).tolist() == [[0, 0, 0]]
    assert train(x, y, model="br", l2=0).predict(x[:1], "f_measure").tolist() == [[1, 1, 1]]


def test_a_row_with_a_gap_informs_its_observed_labels_only():
    x, y = constant_feature({"11": 30, "00": 30, "1?": 40})
    positive, empty = train(x, y, model="efp", l2=0).distribution(x[:1]).size_marginals()
    assert_allclose(positive[0], [[0, 0.7], [0, 0.5]], atol=2e-3)
    assert_allclose(empty, 0.5, atol=2e-3)


def test_the_joint_mode_is_refused():
    with pytest.raises(InputError, match="decoder=joint_mode needs"):
        train(*labels_problem(), model="efp", decoder="joint_mode")


@pytest.mark.parametrize("kind", [factorized, chain])
@given(seeds, label_counts)
def test_never_empty_is_best_given_that_the_set_is_not_empty(kind, seed, count):
    dist, table = example(kind, seed, count)
    table[:, 0] = 0
    prediction = decoders.FMeasure(never_empty=True)(dist)
    risk = oracle.risk(table, oracle.f_loss, prediction)
    assert_allclose(risk, oracle.bayes_risk(table, oracle.f_loss), atol=1e-8)


@pytest.mark.parametrize(("empty", "option", "some"), [(0, None, 1), (1, None, 0), (0, False, 0)])
def test_br_predicts_the_empty_set_only_if_training_showed_one(empty, option, some):
    y = np.r_[np.eye(5).repeat(4, 0), np.zeros((empty, 5))]
    predictor = train(np.ones((len(y), 1)), y, model="br", l2=0)
    assert predictor.predict([[1.0]], decoders.FMeasure(never_empty=option)).any() == some
