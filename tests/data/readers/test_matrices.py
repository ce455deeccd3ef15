import numpy as np
import pytest
from scipy import sparse

from mlchain.data.files import read_dataset
from mlchain.data.targets import binary
from mlchain.errors import InputError

X, Y = np.array([[1.5, 0, 0], [0, 0, 2]]), np.array([[1, 0], [1, 1]])


def test_an_archive_of_features_and_labels(tmp_path):
    np.savez(tmp_path / "a.npz", X=X, Y=Y)
    np.save(tmp_path / "new.npy", X)
    data = read_dataset(tmp_path / "a.npz")
    for found in (data, read_dataset(tmp_path / "a.npz", like=data.schema)):
        np.testing.assert_array_equal(found.features.values, X)
        np.testing.assert_array_equal(binary(found.targets), Y)
    new = read_dataset(tmp_path / "new.npy", like=data.schema)
    np.testing.assert_array_equal(new.features.values, X)
    assert np.isnan(binary(new.targets)).all()


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csr_array, sparse.coo_array])
def test_sparse_features_stay_sparse(tmp_path, form):
    sparse.save_npz(tmp_path / "x.npz", form(X))
    np.save(tmp_path / "y.npy", Y.astype(bool))
    data = read_dataset(tmp_path / "x.npz", tmp_path / "y.npy")
    np.testing.assert_array_equal(data.features.values.toarray(), X)
    np.testing.assert_array_equal(binary(data.targets), Y)
    assert np.isnan(binary(read_dataset(tmp_path / "x.npz", like=data.schema).targets)).all()


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"X": X.astype(object), "Y": Y}, "pickled"),
        ({"X": X, "Y": Y[:1]}, "1 rows of labels"),
        ({"a": X, "b": Y}, "X and Y"),
        ({"X": X[None], "Y": Y}, "shape"),
    ],
)
def test_bad_archives(tmp_path, arrays, cause):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(InputError, match=cause):
        read_dataset(tmp_path / "a.npz")
