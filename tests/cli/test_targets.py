"""The commands on real and multi-class targets."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

TRAIN = ("train", "data=file", "data.train=rows.csv", "data.labels=-2", "output_dir=run", "l2=1")
PREDICT = ("predict", "model_dir=run/model", "input=rows.csv", "output=out.csv")


def write_rows(make_targets):
    x, noise = np.random.default_rng(0).normal(size=(2, 120))
    frame = pd.DataFrame({"x": x, **make_targets(x, noise)})
    frame.to_csv("rows.csv", index=False)
    return frame


def test_real_targets_with_quantiles_and_given_values(mlchain):
    rows = write_rows(
        lambda x, e: {"price": 300_000 + x + e / 4, "tax": x + e / 4 + np.sin(99 * e) / 50}
    )
    assert "model=regressor_chain" in mlchain(*TRAIN, "model=pcc").err
    assert mlchain(*TRAIN, "model=regressor_chain", "model.components=1").status == 0
    scores = json.loads(Path("run/metrics.json").read_text())
    assert list(scores) == ["mean", "median", "joint_mode"]
    assert scores["mean"]["arrmse"] < 0.4

    assert mlchain(*PREDICT, "quantiles=[0.05,0.95]").status == 0
    out = pd.read_csv("out.csv")
    assert list(out)[:4] == ["price", "tax", "q0.05(price)", "q0.95(price)"]
    inside = rows.price.between(out["q0.05(price)"], out["q0.95(price)"])
    assert inside.mean() == pytest.approx(0.9, abs=0.07)

    rows.drop(columns="price").to_csv("rows.csv", index=False)
    assert mlchain(*PREDICT, "given=true").status == 0
    assert_allclose(pd.read_csv("out.csv").price - rows.price, 0, atol=0.15)
    assert "between 0 and 1" in mlchain(*PREDICT, "quantiles=[5,95]").err


def test_classes_with_probabilities(mlchain):
    sizes, signs = np.array(["small", "medium", "large"]), np.array(["minus", "plus"])
    rows = write_rows(
        lambda x, _: {"size": sizes[np.digitize(x, [-0.5, 0.5])], "sign": signs[1 * (x > 0)]}
    )
    assert "model=multiclass_chain" in mlchain(*TRAIN, "model=pcc").err
    assert mlchain(*TRAIN, "model=multiclass_chain").status == 0
    assert list(json.loads(Path("run/metrics.json").read_text())) == ["marginal_mode", "joint_mode"]
    assert mlchain(*PREDICT, "probabilities=true").status == 0
    out = pd.read_csv("out.csv")
    assert (out["size"] == rows["size"]).mean() > 0.9
    assert_allclose(out[[f"p(size={size})" for size in sizes]].sum(axis=1), 1, atol=1e-5)


@pytest.mark.parametrize("model", ["class_tree", "multiclass_chain"])
def test_one_column_of_names_is_one_target_to_a_model_of_classes(mlchain, model):
    sizes = np.array(["small", "medium, or so", "large"])
    rows = write_rows(lambda x, _: {"size": sizes[np.digitize(x, [-0.5, 0.5])]})
    assert mlchain(*TRAIN, "data.labels=size", f"model={model}").status == 0
    assert mlchain(*PREDICT).status == 0
    out = pd.read_csv("out.csv")
    assert list(out) == ["size"]
    assert (out["size"] == rows["size"]).mean() > 0.8


def test_a_libsvm_file_with_one_label_a_row_holds_classes(mlchain):
    Path("rows.svm").write_text("".join(f"{c} {c}:1\n" for c in [1, 2, 5] * 20))
    data = ("data=file", "data.train=rows.svm", "output_dir=run", "l2=1")
    assert mlchain("train", *data, "model=class_tree", "model.hierarchy={low:[1,2]}").status == 0
    Path("new.svm").write_text("5 5:1\n1 1:1\n9 2:1\n2 2:1\n")
    new = ("model_dir=run/model", "input=new.svm")
    assert mlchain("predict", *new, "output=out.csv").status == 0
    assert pd.read_csv("out.csv").to_dict("list") == {"class": [5, 1, 2, 2]}
    assert "0.2500" in mlchain("evaluate", *new).out
    Path("new.svm").write_text("5 5:1\n1,2 1:1\n")
    assert "line 2: the row has several labels" in mlchain("evaluate", *new).err
