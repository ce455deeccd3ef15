"""Multi-class targets, in the user's own class names."""

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose

from mlchain import InputError
from mlchain.benchmarks.setup import Setup
from mlchain.evaluation import evaluate
from tests.problems import dataset_of, train

ROWS = [["red", "small"]] * 40 + [["blue", "large"]] * 32 + [["blue", "medium"]] * 28
Y, X = pd.DataFrame(ROWS, columns=["colour", "size"]), np.ones((100, 1))


@pytest.fixture(scope="module")
def chain():
    return train(X, Y, model="multiclass_chain", l2=0.001)


def test_the_joint_and_the_marginal_mode_differ(chain):
    assert chain.predict([[1]], "joint_mode").tolist() == [["red", "small"]]
    assert chain.predict([[1]], "marginal_mode").tolist() == [["blue", "small"]]
    assert chain.predict([[1]], given={"colour": "blue"}).tolist() == [["blue", "large"]]
    found = chain.task.probability_columns(chain.label_names, chain.predict_proba([[1]]))
    assert_allclose([found["colour=red"], found["size=medium"]], [[0.4], [0.28]], atol=0.005)


def test_a_class_never_seen_in_training_counts_as_missed(chain):
    truth = pd.DataFrame([["green", "small"]], columns=Y.columns)
    assert evaluate(chain, dataset_of([[1]], truth))["joint_mode"]["hamming_loss"] == 0.5


def test_a_binary_model_points_to_the_multiclass_one():
    with pytest.raises(InputError, match="model=multiclass_chain"):
        train(X, Y, model="br")


def test_a_chain_beats_the_commonest_classes_on_a_real_set(data_dir):
    setup = Setup(str(data_dir), torch.device("cpu"))
    test = setup.data("thyroid")[1]
    predictor = setup.predictor("thyroid", model="multiclass_chain", l2=1.0)
    truth = predictor.task.encode(test.targets)
    commonest = (truth != truth.mode(0).values).any(1).float().mean()
    found = evaluate(predictor, test, [predictor.find_decoder()])["joint_mode"]
    assert found["subset_zero_one_loss"] < 0.7 * commonest
