import pytest

from mlchain import MultiLabelClassifier
from mlchain.cli.switches import spell_switch
from mlchain.errors import InputError


def test_no_does_not_count_as_true(mlchain, arff, tmp_path):
    train = ("train", f"data.train={arff}", "l2=1", "output_dir=run", "report=no")
    assert mlchain(*train).status == 0
    assert not (tmp_path / "run/report.html").exists()
    saved = (tmp_path / "run/model/model.json").read_bytes()
    for word, message in (("no", "already holds a model"), ("flase", "must be true or false")):
        again = mlchain(*train, "model=br", f"overwrite={word}")
        assert again.status == 1 and message in again.err
    assert (tmp_path / "run/model/model.json").read_bytes() == saved

    predict = ("predict", "model_dir=run/model", f"input={arff}", "output=out.csv")
    assert mlchain(*predict, "tags=no", "probabilities=Off", "given=no").status == 0
    assert (tmp_path / "out.csv").read_text().startswith("a,b,c,d\n")


@pytest.mark.parametrize(
    ("command", "typed", "spelled"),
    [
        ("train", "standardize=Yes,no", "standardize=true,false"),
        ("train", "model.attractive=no", "model.attractive=false"),
        ("train", "++resume=0", "++resume=false"),
        ("train", "conformal=0.9", "conformal=0.9"),
        ("train", "output_dir=no", "output_dir=no"),
        ("compare", "shared={l2:1}", "shared={l2:1}"),
        ("predict", "given=positive", "given=positive"),
    ],
)
def test_only_switches_are_respelled(command, typed, spelled):
    assert spell_switch(command, typed) == spelled


def test_predict_takes_no_conformal_level_that_it_would_ignore():
    with pytest.raises(InputError, match="conformal must be true or false"):
        spell_switch("predict", "conformal=0.99")


def test_a_word_is_no_switch_in_python():
    with pytest.raises(InputError, match="standardize must be true or false"):
        MultiLabelClassifier(standardize="no").fit([[0.0], [1.0]], [[0, 1], [1, 0]])
