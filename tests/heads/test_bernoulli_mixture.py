import numpy as np
from numpy.testing import assert_allclose

from tests.problems import constant_feature, train


def test_it_learns_dependence_and_sums_out_gaps():
    x, y = constant_feature({"00": 40, "10": 28, "11": 32, "1?": 15, "0?": 10})
    dist = train(x, y, model="cbm", model_options={"components": 3}, l2=0).distribution(x[:1])
    assert_allclose(dist.log_prob_table().exp(), [[0.4, 0, 0.28, 0.32]], atol=0.01)


def test_validation_chooses_enough_components():
    y = np.eye(7).repeat(30, 0)
    assert train(np.ones((len(y), 1)), y, model="cbm", l2=1).chosen["components"] >= 8
