import threading

import numpy as np
import pytest
from scipy import sparse

from mlchain.data.prefetch import one_ahead
from mlchain.errors import InputError
from tests.problems import labels_problem, train


def test_the_next_item_is_under_way_while_this_one_is_used():
    begun = [threading.Event() for _ in range(4)]
    results = one_ahead(lambda item: begun[item].set() or item, range(4))
    assert next(results) == 0
    assert begun[1].wait(30)
    assert not begun[2].is_set()
    assert list(results) == [1, 2, 3]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_chunks_give_the_answers_and_the_errors_of_one_batch(device, form, monkeypatch):
    x, y = labels_problem(1000)
    predictor = train(x, y, l2=1.0)
    expected = predictor.predict_proba(x)
    monkeypatch.setattr("mlchain.predictor.chunk_size", lambda device: 1)
    assert predictor.to(device).predict_proba(form(x)) == pytest.approx(expected, abs=1e-4)
    x[900, 0] = np.inf
    with pytest.raises(InputError, match="infinite"):
        predictor.predict(form(x))
