import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import mlchain
from mlchain.errors import InputError
from tests.problems import labels_problem, train

X, Y = labels_problem(rows=200, labels=5)
X = (X * 3 + 10).astype(np.float32)
X[::7, 1] = np.nan


def run_onnx(path, x):
    session = pytest.importorskip("onnxruntime").InferenceSession(path)
    return session.run(["labels"], {"features": x})[0]


def run_pt2(path, x):
    return torch.export.load(path).module()(torch.from_numpy(x)).numpy()


@pytest.mark.parametrize(("suffix", "run"), [(".onnx", run_onnx), (".pt2", run_pt2)])
@pytest.mark.parametrize(
    ("choices", "decoder"),
    [
        ({"model": "br", "encoder": "mlp"}, "marginal_mode"),
        ({"model_options": {"order": [2, 0, 4, 1, 3]}}, "greedy"),
        ({"model_options": {"hidden": 4}}, "beam"),
    ],
)
def test_the_graph_gives_the_same_labels(choices, decoder, suffix, run, tmp_path):
    predictor, path = train(X, Y, l2=1.0, max_epochs=10, **choices), tmp_path / f"model{suffix}"
    mlchain.export(predictor, path, decoder)
    for rows in 1, 200:
        assert_array_equal(run(path, X[:rows]), predictor.predict(X[:rows], decoder))


def test_what_a_graph_cannot_hold_is_refused(tmp_path):
    with pytest.raises(InputError, match="no fixed shape"):
        mlchain.export(train(X, Y, l2=1.0), tmp_path / "model.pt2", "joint_mode")
    words = np.array(["red", "green", "blue", "red"] * 50)[:, None]
    predictor = train(words, Y, l2=1.0)
    with pytest.raises(InputError, match="prepared=true"):
        mlchain.export(predictor, tmp_path / "model.pt2")
    assert not list(tmp_path.iterdir())
    assert mlchain.export(predictor, tmp_path / "model.pt2", prepared=True).name == "beam"
    assert_array_equal(
        run_pt2(tmp_path / "model.pt2", np.eye(3, dtype=np.float32)),
        predictor.predict([["blue"], ["green"], ["red"]], "beam"),
    )
