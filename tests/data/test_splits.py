import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from mlchain.data.splits import stratified_folds, stratified_split
from mlchain.errors import InputError


def labels(rows, width, seed=0):
    """Correlated labels, from common to rare."""
    random = np.random.default_rng(seed)
    scores = random.normal(size=(rows, 3)) @ random.normal(size=(3, width)) / 2
    return (scores + random.logistic(size=scores.shape) > np.linspace(1, 7, width)).astype(float)


def imbalance(y, folds):
    counts = np.stack([np.nansum(y[folds == fold], 0) for fold in np.unique(folds)])
    return np.abs(counts - counts.mean(0))


def test_folds_hold_their_share_of_every_label():
    y = labels(20_000, 100)
    folds = stratified_folds(y, 5, seed=0)
    assert np.bincount(folds).tolist() == [4000] * 5
    assert imbalance(y, folds).mean() < 0.5 < 3 < imbalance(y, np.arange(len(y)) % 5).mean()


def test_the_seed_decides_and_the_storage_does_not():
    y = labels(500, 8)
    y[::7, 1] = np.nan
    folds = stratified_folds(y, 3, seed=1)
    for same in (y, sp.csr_matrix(y), sp.coo_array(y), y.tolist(), y == 1):
        assert (stratified_folds(same, 3, seed=1) == folds).all()
    assert (stratified_folds(y, 3, seed=2) != folds).mean() > 0.5


@given(st.integers(2, 60), st.integers(1, 30), st.floats(0.01, 0.99), st.integers(0, 99))
def test_any_small_split_is_a_partition(rows, width, fraction, seed):
    y = labels(rows, width, seed)
    for groups in (None, np.arange(rows) % max(2, rows // 3)):
        kept, held_out = stratified_split(y, fraction, seed, groups)
        assert len(kept) and len(held_out) and sorted([*kept, *held_out]) == list(range(rows))
        if groups is not None:
            assert not set(groups[kept]) & set(groups[held_out])
    sizes = np.bincount(stratified_folds(y, min(rows, 5), seed))
    assert len(sizes) == min(rows, 5) and np.ptp(sizes) <= 1


@pytest.mark.parametrize("fraction", [0.2, 0.5, 0.8])
@pytest.mark.parametrize("seed", range(5))
def test_every_label_keeps_a_positive(fraction, seed):
    y = labels(200, 30, seed)
    assert (y.sum(0) == 1).any()
    kept, held_out = stratified_split(y, fraction, seed)
    assert (y[kept].any(0) == y.any(0)).all() and len(held_out) == round(200 * fraction)


def test_rows_without_labels_and_rows_that_all_have_their_own():
    assert len(stratified_split(np.zeros((50, 3)), 0.2, 0)[1]) == 10
    assert len(stratified_split(np.full((50, 3), np.nan), 0.2, 0)[1]) == 10
    assert len(stratified_split(np.eye(50), 0.2, 0)[1]) == 1  # the least loss of labels


@pytest.mark.parametrize("count", [12, 300, 6000])
def test_groups_stay_whole_and_balanced(count):
    y = labels(12_000, 10)
    groups = np.random.default_rng(0).integers(count, size=len(y))
    folds = stratified_folds(y, 4, 0, [f"patient {group}" for group in groups])
    assert len(np.unique(groups * 4 + folds)) == len(np.unique(groups))
    assert np.abs(np.bincount(folds) - 3000).max() < 90
    assert imbalance(y, folds).mean() < imbalance(y, groups % 4).mean()


def test_groups_that_decide_the_label_are_spread():
    groups = np.arange(400) // 20
    folds = stratified_folds(np.eye(5)[groups % 5], 4, 0, groups)
    assert not imbalance(np.eye(5)[groups % 5], folds).any()


@pytest.mark.parametrize("names", [[0, 1, 2], [-1, 5, 9], ["a b c", "d e f", "g h i"]])
def test_classes(names):
    classes = np.repeat([0, 1, 2], [80, 15, 5])
    held_out = stratified_split(np.array(names)[classes], 0.2, 0)[1]
    assert np.bincount(classes[held_out]).tolist() == [16, 3, 1]


def test_real_targets_are_balanced_by_quantile():
    y = np.random.default_rng(0).lognormal(size=(1000, 2))
    folds = stratified_folds(y, 5, 0)
    assert imbalance(y > np.quantile(y, 0.9, axis=0), folds).max() <= 2


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda y: stratified_split(y, 1.0, 0), "between 0 and 1"),
        (lambda y: stratified_split(y[:1], 0.5, 0), "at least 2 rows"),
        (lambda y: stratified_split(y[:0], 0.5, 0), "at least 2 rows"),
        (lambda y: stratified_folds(y, 1, 0), "from 2"),
        (lambda y: stratified_folds(y, 3, 0, [0, 0, 1, 1]), "at least 3 groups"),
        (lambda y: stratified_folds(y, 2, 0, [0, 1]), "each of the 4 rows"),
    ],
)
def test_bad_input(action, message):
    with pytest.raises(InputError, match=message):
        action(np.eye(4))


def test_a_hundred_thousand_rows_in_groups():
    y = np.random.default_rng(0).random((100_000, 100)) < np.geomspace(0.001, 0.2, 100)
    groups = np.arange(len(y)) // 4
    folds = stratified_folds(y, 5, 0, groups)
    assert (folds == stratified_folds(y, 5, 0, groups)).all()
    assert (folds.reshape(-1, 4) == folds[::4, None]).all()
    shares = np.array([y[folds == fold].sum(0) for fold in range(5)]) / y.sum(0)
    assert np.abs(shares - 0.2).max() < 0.02
