import numpy as np
import pytest
from scipy import stats

from mlchain.analysis.paired import paired_difference, paired_share_difference


def test_the_interval_is_students_and_widens_for_overlapping_folds():
    a, b = np.random.default_rng(0).normal(size=(2, 10))
    plain = paired_difference([*a, np.nan], [*b, 0])
    assert plain[1:] == pytest.approx(tuple(stats.ttest_rel(a, b).confidence_interval()))
    folds = paired_difference(a, b, test_to_train=1 / 4)
    assert folds.high - folds.mean == pytest.approx((plain.high - plain.mean) * 3.5**0.5)


def test_verdicts():
    assert paired_difference([3, 3.1, 3.2], [1, 1, 1]).verdict() == "worse"
    assert paired_difference([3, 3.1, 3.2], [1, 1, 1]).verdict(higher_is_better=True) == "better"
    assert paired_difference([1, 1], [1, 1]).verdict() == "unclear"
    assert paired_difference([0], [9]).verdict() == "unclear"
    assert paired_difference([np.inf, 0], [1, 1]).verdict() == "worse"


@pytest.mark.parametrize(("wins", "verdict"), [(4, "unclear"), (8, "better")])
def test_a_few_disagreements_prove_nothing(wins, verdict):
    found = paired_share_difference(np.zeros(200), np.arange(200) < wins)
    assert (found.mean, found.verdict()) == (pytest.approx(-wins / 200), verdict)
