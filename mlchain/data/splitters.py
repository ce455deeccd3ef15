"""Stratified splitters for scikit-learn's `cv` argument."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_consistent_length, check_random_state

from mlchain.data.splits import stratified_folds, stratified_split
from mlchain.errors import InputError


class _Splitter(BaseCrossValidator):
    # Under scikit-learn's metadata routing, groups are passed on without being asked for.
    __metadata_request__split = {"groups": True}  # noqa: RUF012

    def __init__(self, n_splits: int = 5, *, random_state: Any = 0) -> None:
        self.n_splits, self.random_state = n_splits, random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def _seeds(self, X: Any, y: Any) -> list[int]:
        if y is None:
            raise InputError("A stratified split needs the labels: call split(X, y).")
        check_consistent_length(X, y)
        return check_random_state(self.random_state).randint(2**31, size=self.n_splits).tolist()


class MultiLabelKFold(_Splitter):
    """K folds that each hold their share of every label. Groups, if given, are never split.

    >>> y = [[1, 0]] * 4 + [[0, 1]] * 2
    >>> [len(test) for _, test in MultiLabelKFold(2).split(y, y)]
    [3, 3]
    """

    def _iter_test_indices(self, X: Any, y: Any, groups: Any) -> Iterator[np.ndarray]:
        folds = stratified_folds(y, self.n_splits, sum(self._seeds(X, y)), groups)
        return (np.flatnonzero(folds == fold) for fold in range(self.n_splits))


class MultiLabelShuffleSplit(_Splitter):
    """Independent splits that each hold out the share `test_size` of every label.

    >>> y = [[1, 0]] * 8 + [[0, 1]] * 4
    >>> [len(test) for _, test in MultiLabelShuffleSplit(2, test_size=0.25).split(y, y)]
    [3, 3]
    """

    def __init__(self, n_splits: int = 5, *, test_size: float = 0.2, random_state: Any = 0) -> None:
        super().__init__(n_splits, random_state=random_state)
        self.test_size = test_size

    def _iter_test_indices(self, X: Any, y: Any, groups: Any) -> Iterator[np.ndarray]:
        return (stratified_split(y, self.test_size, seed, groups)[1] for seed in self._seeds(X, y))
