"""How far apart two methods are on the same rows or folds, and how sure that is."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit


class Difference(NamedTuple):
    """A mean difference and its 95% interval."""

    mean: float
    low: float
    high: float

    def verdict(self, higher_is_better: bool = False) -> str:
        """`better` or `worse` if the interval excludes 0, and otherwise `unclear`."""
        if not (self.low > 0 or self.high < 0):
            return "unclear"
        return "better" if (self.mean > 0) == higher_is_better else "worse"


def paired_difference(values: Any, reference: Any, test_to_train: float = 0.0) -> Difference:
    """The mean of `values - reference`, both `[n]`, with Student's interval. NaNs are left out.

    Folds share training rows, so their differences vary too little. Give the ratio of test to
    training rows, and the variance of the mean becomes (1 / n + ratio) s^2 (Nadeau and Bengio,
    Machine Learning 2003).

    >>> paired_difference([1.0, 2.1, 2.9], [2.0, 3.0, 4.0]).verdict()
    'better'
    """
    with np.errstate(invalid="ignore"):
        differences = np.asarray(values, float) - np.asarray(reference, float)
        differences = differences[~np.isnan(differences)]
        count = len(differences)
        mean = float(differences.mean()) if count else math.nan
    if math.isinf(mean):
        return Difference(mean, mean, mean)
    if count < 2 or math.isnan(mean):
        return Difference(mean, -math.inf, math.inf)
    variance = differences.var(ddof=1) * (1 / count + test_to_train)
    margin = float(stdtrit(count - 1, 0.975)) * math.sqrt(variance)
    return Difference(mean, mean - margin, mean + margin)


def paired_share_difference(values: Any, reference: Any) -> Difference:
    """As `paired_difference` for 0/1 values, and sound even if the two seldom disagree.

    Half a row is added to each of the four outcomes (Agresti and Min, Statistics in Medicine 2005).
    """
    differences = np.asarray(values, float) - np.asarray(reference, float)
    count = len(differences) + 2
    centre = float(differences.sum()) / count
    variance = ((np.abs(differences).sum() + 1) / count - centre**2) / count
    margin = float(ndtri(0.975)) * math.sqrt(variance)
    return Difference(centre * count / max(count - 2, 1), centre - margin, centre + margin)
