"""Trees through the commands: 100,000 labels, and the likeliest classes."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

from mlchain.data.targets import MAX_CELLS

LABELS = 100_000
ROWS = MAX_CELLS // LABELS + 1  # so that making the labels dense is refused


def write_rows():
    """Each of 40 words goes with two labels of its own, and the first row has the last label."""
    words = np.arange(ROWS) % 40
    lines = [f"{2000 * word},{2000 * word + 7} {word}:1" for word in words]
    lines[0] = f"{LABELS - 1},{lines[0]}"
    Path("rows.txt").write_text("\n".join([f"{ROWS} 200 {LABELS}", *lines]))
    return words


def test_labels_stay_sparse_from_the_file_to_the_scores_and_predictions(mlchain):
    words = write_rows()
    train = ["train", "data=file", "data.train=rows.txt", "output_dir=run"]
    refused = mlchain(*train, "model=pcc")
    assert refused.status
    assert "model=label_tree" in refused.err

    trained = mlchain(*train, "model=label_tree", "l2=0.1", "data.test_fraction=0.02")
    assert trained.status == 0, trained.err
    scores = json.loads(Path("run/metrics.json").read_text())["top_k"]
    assert (scores["precision_at_1"], len(scores)) == (1, 18)
    assert "ps_ndcg" in trained.out

    saved = ["model_dir=run/model", "input=rows.txt"]
    assert mlchain("predict", *saved, "output=top.csv", "probabilities=true").status == 0
    top = pd.read_csv("top.csv")
    assert list(top) == [form % n for form in ("label_%d", "p(label_%d)") for n in range(1, 6)]
    assert (np.sort(top[["label_1", "label_2"]]) == 2000 * words[:, None] + [0, 7]).all()
    assert mlchain("predict", *saved, "output=top.jsonl", "tags=true").status == 0
    first = json.loads(Path("top.jsonl").read_text().splitlines()[0])
    assert first == {"tags": list(map(str, top.iloc[0, :5].astype(int)))}
    assert mlchain("evaluate", *saved, "output=scores.json").status == 0
    assert json.loads(Path("scores.json").read_text())["top_k"]["recall_at_3"] == 1


def test_a_class_tree_writes_each_targets_likeliest_classes(mlchain):
    x = np.random.default_rng(0).normal(size=(90, 4))
    rows = pd.DataFrame(x, columns=list("wxyz"))
    rows["kind"], rows["size"] = np.array(list("abcd"))[x.argmax(1)], 10 + 10 * (x[:, 0] > 0)
    rows.to_csv("rows.csv", index=False)
    train = "train model=class_tree model.arity=2 data=file data.train=rows.csv data.labels=-2"
    assert mlchain(*train.split(), "output_dir=run", "report=false").status == 0
    predict = ["predict", "model_dir=run/model", "input=rows.csv", "probabilities=true"]
    assert mlchain(*predict, "output=all.csv").status == 0
    assert mlchain(*predict, "output=top.csv", "decoder=top_k").status == 0
    every, top = pd.read_csv("all.csv"), pd.read_csv("top.csv")
    assert list(top)[:5] == ["kind_1", "kind_2", "kind_3", "size_1", "size_2"]
    for name, classes, k in ("kind", list("abcd"), 3), ("size", [10, 20], 2):
        p = every[[f"p({name}={word})" for word in classes]].to_numpy()
        places = [f"{name}_{place + 1}" for place in range(k)]
        assert (top[places] == np.array(classes)[(-p).argsort()[:, :k]]).all(axis=None)
        assert_allclose(top[[f"p({place})" for place in places]], -np.sort(-p)[:, :k], atol=1e-4)
