import numpy as np
import pytest
import sklearn
from sklearn.model_selection import cross_val_predict, cross_validate
from sklearn.neighbors import KNeighborsClassifier

from mlchain.data.splitters import MultiLabelKFold, MultiLabelShuffleSplit
from mlchain.errors import InputError

X = np.random.default_rng(0).normal(size=(100, 3))
Y = (X > 0.5).astype(int)
GROUPS = np.arange(100) // 4


def test_folds_are_a_partition_for_cross_val_predict():
    predicted = cross_val_predict(KNeighborsClassifier(), X, Y, cv=MultiLabelKFold(4))
    assert (predicted == Y).mean() > 0.8


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("splitter", [MultiLabelKFold(3), MultiLabelShuffleSplit(3)])
def test_groups_reach_the_splitter(splitter, routing):
    groups = {"params": {"groups": GROUPS}} if routing else {"groups": GROUPS}
    with sklearn.config_context(enable_metadata_routing=routing):
        run = cross_validate(
            KNeighborsClassifier(), X, Y, cv=splitter, return_indices=True, **groups
        )
    assert len({tuple(test) for test in run["indices"]["test"]}) == 3
    for train, test in zip(run["indices"]["train"], run["indices"]["test"], strict=True):
        assert not set(GROUPS[train]) & set(GROUPS[test])


def test_splits_repeat_and_need_labels():
    splitter = MultiLabelShuffleSplit(2, test_size=0.3)
    first, again = ([test.tolist() for _, test in splitter.split(X, Y)] for _ in range(2))
    assert first == again and len(first[0]) == 30
    with pytest.raises(InputError, match="needs the labels"):
        next(splitter.split(X))
