"""Names and options as people type them come back as they meant them."""

import unicodedata
from pathlib import Path

import pandas as pd
import pytest

from mlchain.data.files import read_dataset
from mlchain.data.targets import binary, real
from mlchain.errors import InputError

TRAIN = ("train", "data.train=rows.csv", "l2=0.1", "output_dir=run", "report=false")
PREDICT = ("predict", "model_dir=run/model", "output=out.csv")


def write(name, header, rows):
    Path(name).write_text("\n".join([header, *rows]) + "\n", encoding="utf-8")
    return name


def succeeds(result):
    assert result.status == 0, result.err
    return result.out


def predicted():
    return pd.read_csv("out.csv", dtype=str, keep_default_na=False)


def test_class_codes_keep_their_zeros(mlchain):
    write("rows.csv", "x,code,size", ["0.5,01,S", "5.5,02,M", "9.5,10,L"] * 12)
    succeeds(mlchain(*TRAIN, "data.labels=[code,size]", "model=multiclass_chain"))
    succeeds(mlchain(*PREDICT, "input=rows.csv"))
    assert predicted().code[:3].tolist() == ["01", "02", "10"]
    assert real(read_dataset("rows.csv", "code").targets)[:3, 0].tolist() == [1, 2, 10]


@pytest.mark.parametrize("more", [[], ["top_sets=2"]])
def test_filling_in_keeps_tags_that_the_model_never_saw(mlchain, more):
    write("rows.csv", "x,tags", ["0.5,cat", "9.5,dog; loud"] * 12)
    succeeds(mlchain(*TRAIN, "data.labels=tags"))
    write("new.csv", "x,tags", ["9.5,Dog; old", "0.5,?", "0.5,young"])
    succeeds(mlchain(*PREDICT, "input=new.csv", "given=positive", "tags=true", *more))
    assert predicted().tags.tolist() == ["dog; loud; old", "cat", "cat; young"]


def test_case_and_unicode_form_make_no_new_category_or_tag(tmp_path):
    split = unicodedata.normalize("NFD", "été")
    rows = ["été,été; US", f"{split},{split}; us", "south,dog"]
    train = read_dataset(write(tmp_path / "a.csv", "season,tags", rows), "tags", header=True)
    assert train.features.columns[0].categories == ("south", "été")
    assert train.targets.names == ["US", "dog", "us", "été"]
    rows = ["SOUTH,Dog; Us", f"{split},us"]
    new = read_dataset(write(tmp_path / "b.csv", "season,tags", rows), like=train.schema)
    assert new.features.values[:, 0].tolist() == [0, 1]
    assert new.targets.names[4:] == ["Us"]  # it may be either of two
    assert binary(new.targets).tolist() == [[0, 1, 0, 0, 1], [0, 0, 1, 0, 0]]


def test_rules_and_costs_take_any_label_name(mlchain):
    write("rows.csv", "x,tags", ["0.5,R&D (old)", "9.5,très cher; 5%"] * 12)
    rules = ("rules.hierarchy={très cher: [5%]}", "rules.exclusive=[['R&D (old)', 5%]]")
    succeeds(mlchain(*TRAIN, "data.labels=tags", *rules))
    costs = ("decoder=costs", "decoder.false_negative={'très cher':1e9}")
    succeeds(mlchain(*PREDICT, "input=rows.csv", *costs))
    assert set(predicted()["très cher"]) == {"1"}
    assert "%%" not in Path("run/config.yaml").read_text("utf-8")


def test_a_sweep_names_each_job(mlchain, arff):
    options = (f"data.train={arff}", "data.labels=[a,b]", "l2=1", "output_dir=run", "report=false")
    lines = succeeds(mlchain("train", "--multirun", "model=br,pcc", *options)).splitlines()
    jobs = [line for line in lines if line.startswith("Job")]
    assert jobs == ["Job 0: model=br", "Job 1: model=pcc"]


def test_an_infinite_log_loss_is_explained(mlchain):
    write("rows.csv", "x,a,b", ["0.5,0,0", "9.5,1,0", "5.5,0,1"] * 12)
    assert "a broken rule" in succeeds(mlchain(*TRAIN, "data.labels=-2", "rules.at_least=1"))


def test_a_value_that_is_no_label_is_shown_whole(tmp_path):
    data = read_dataset(write(tmp_path / "a.csv", "x,y", ["1,299988.25", "2,1"]), "y")
    with pytest.raises(InputError, match=r"'299988\.25'"):
        binary(data.targets)


def test_slips_get_advice_that_fits(mlchain):
    write("rows.csv", "x,a,b", ["0.5,0,0", "9.5,1,0", "5.5,0,1"] * 4)
    succeeds(mlchain(*TRAIN, "data.labels=-2"))
    predict, before = (*PREDICT, "input=rows.csv"), set(Path().rglob("*"))
    for arguments, message in [
        ((*TRAIN, "output_dir="), "output_dir is empty"),
        ((*TRAIN, "output_dir=rows.csv"), "Cannot use rows.csv: "),
        ((*TRAIN, "output_dir=new", "data.labels=a,b"), "write [a,b]"),
        ((*predict, "decoder.beta=2"), "Set decoder=NAME as well as decoder.beta"),
        ((*predict, "top_sets=0"), "top_sets must be a whole number"),
        ((*predict, "quantiles=0.5"), "quantiles is for models of reals"),
    ]:
        result = mlchain(*arguments)
        assert result.status == 1 and message in result.err
    assert "Did you mean data?" not in mlchain(*predict, "data=yeast").err
    assert set(Path().rglob("*")) == before
    assert succeeds(mlchain("--version")).startswith("mlchain 0.")
