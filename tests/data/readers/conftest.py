import numpy as np
import pytest
from scipy import sparse

from mlchain.data.files import read_dataset


@pytest.fixture
def read(tmp_path):
    """Write text or bytes under a name, and read it as a data set."""

    def write_and_read(name, content, labels=None, **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_dataset(path, labels, **options)

    return write_and_read


@pytest.fixture(scope="session")
def cells():
    """A table as {name: values}, with categories by name and None for a gap."""

    def by_name(table):
        values = table.values.toarray() if sparse.issparse(table.values) else table.values
        found = {}
        for column, numbers in zip(table.columns, values.T, strict=True):
            meaning = (lambda x, c=column: c.categories[int(x)]) if column.categories else float
            found[column.name] = [None if np.isnan(x) else meaning(x) for x in numbers]
        return found | {name: list(strings) for name, strings in table.texts.items()}

    return by_name


@pytest.fixture(params=[1, 1 << 21], ids=["many blocks", "one block"])
def any_block_size(request, monkeypatch):
    monkeypatch.setattr("mlchain.data.readers.tokens.BLOCK", request.param)
