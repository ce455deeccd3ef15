from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from mlchain.comparison.entries import Entry

TOY = ("compare", "data=file", "data.train=toy.arff", "output_dir=out", "folds=3", "shared={l2:1}")
QUICK = (*TOY, "baselines=[]", "decoders=[joint_mode]")


def scores(folder):
    return pd.read_csv(f"{folder}/comparison.csv").drop(columns="fit_seconds")


def test_the_table_follows_from_the_folds(mlchain, arff):
    models = "models=[br,{model:pcc,model.order:[3,2,1,0],name:'=1+$1$'}]"
    done = mlchain(*TOY, models, "seeds=[0,1]", "baselines=linear")
    assert (done.status, done.err) == (0, "")
    assert Path("out/comparison.txt").read_text(encoding="utf-8") in done.out
    assert Path("out/comparison.png").read_bytes().startswith(b"\x89PNG")
    folds = pd.read_csv("out/folds.csv").query("metric == 'example_f1' and decoder == 'f_measure'")
    ours, reference = (folds[folds.model == name].value.to_numpy() for name in ("'=1+$1$", "br"))
    margin = stats.t(5).ppf(0.975) * (ours - reference).std(ddof=1) * (1 / 6 + 1 / 2) ** 0.5
    table = scores("out").set_index(["metric", "model", "decoder"]).sort_index().loc["example_f1"]
    cell = table.loc["'=1+$1$", "f_measure"]
    assert margin > 0
    assert cell["mean"] == pytest.approx(ours.mean())
    assert cell.high == pytest.approx((ours - reference).mean() + margin, 0.01)
    assert table.verdict["br", "f_measure"] == "reference"
    assert table["mean"]["sklearn logistic", "predict"] > 0.7


def test_it_resumes_and_mixes_nothing(mlchain, arff, monkeypatch):
    calls, run = [], Entry.run

    def interrupted(entry, *arguments):
        calls.append(entry.name)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return run(entry, *arguments)

    monkeypatch.setattr(Entry, "run", interrupted)
    assert mlchain(*QUICK).status == 130
    assert "resume=true" in mlchain(*QUICK).err
    assert "other data or folds" in mlchain(*QUICK, "folds=4", "resume=true").err
    assert "other settings for" in mlchain(*QUICK, "shared.l2=2", "resume=true").err
    assert "colour" in mlchain(*QUICK, "models=[{model:br,model.colour:1}]", "overwrite=true").err
    calls[:] = [None] * 4
    assert mlchain(*QUICK, "resume=true").status == 0
    assert calls[4:] == ["pcc", "br", "pcc"]
    mlchain(*QUICK, "output_dir=whole")
    pd.testing.assert_frame_equal(scores("out"), scores("whole"))

    del calls[4:]
    assert mlchain(*QUICK, "models=[br,pcc,lp]", "resume=true").status == 0
    assert calls[4:] == ["lp"] * 3
    arff.write_text(arff.read_text() + "1,1,1,1,1,0,0,0,0\n")
    assert "other data" in mlchain(*QUICK, "resume=true").err


@pytest.mark.parametrize("model", ["independent_regression", "multiclass_chain"])
def test_other_targets(mlchain, model):
    x = np.random.default_rng(0).normal(size=90)
    targets = {"a": 100 + 3 * x, "b": -x}
    if model == "multiclass_chain":
        targets = {"a": np.where(x > 0, "up", "down"), "b": np.where(x > 1, "far", "near")}
    pd.DataFrame({"x": x, **targets}).to_csv("rows.csv", index=False)
    done = mlchain(*TOY, "data.train=rows.csv", "data.labels=-2", f"models={model}")
    assert done.status == 0
    table = scores("out").query("metric in ('arrmse', 'hamming_loss')")
    assert table.model.nunique() == 3
    assert table["mean"].max() < 0.2


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("models=[pccc]", "Did you mean pcc?"),
        ("models=[]", "models=[br,pcc]"),
        ("models=[br,br]", "same name"),
        ("models=[br,gaussian]", "one kind of target"),
        ("models=[{encoder:mlp}]", "Each of `models`"),
        ("models=[{model:br,seed:1}]", "seeds="),
        ("models=[{model:br,encodr:mlp}]", "encoder"),
        ("decoders=[joint]", "joint_mode"),
        ("baselines=[svm]", "extra_trees"),
        ("metrics=[arrmse]", "Unknown metric"),
        ("folds=1", "folds must"),
        ("folds=100", "labelled rows"),
        ("seeds=[]", "seeds must"),
        ("data.test=toy.arff", "final score"),
        ("output_dir=toy.arff", "not a folder"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(mlchain, arff, argument, message):
    done = mlchain(*QUICK, argument)
    assert (done.status, done.err.count("\n")) == (1, 1)
    assert message in done.err
    assert list(Path().iterdir()) == [Path("toy.arff")]
