import numpy as np
import torch
from numpy.testing import assert_allclose
from scipy.stats import norm

from mlchain.heads.log_warp import _SHIFTS, LogWarp

RANDOM = np.random.default_rng(0)
VALUES = np.column_stack([RANDOM.lognormal(size=300), RANDOM.gamma(9, size=300)])


def test_it_takes_the_likeliest_shift():
    for column, origin in zip(VALUES.T, LogWarp.fit(torch.tensor(VALUES)).origin, strict=True):
        origins = column.min() - np.array(_SHIFTS) * column.std()
        logs = np.log(column[:, None] - origins)
        likelihood = (norm.logpdf(logs, logs.mean(0), logs.std(0)) - logs).sum(0)
        assert_allclose(origin, origins[likelihood.argmax()], rtol=1e-6)


def test_it_keeps_the_deviation_and_can_be_undone():
    values = torch.tensor(VALUES)
    warp = LogWarp.fit(values)
    assert_allclose(warp.apply(values).std(0), values.std(0))
    assert_allclose(warp.undo(warp.apply(values)), values)
