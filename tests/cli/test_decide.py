"""Known labels, rules and guarantees, from training to a file of predictions."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mlchain import MultiLabelClassifier, MultiTargetRegressor, decoders, load, save
from mlchain.data.files import read_dataset
from mlchain.data.targets import binary
from mlchain.errors import InputError
from mlchain.training import fit as fitting
from mlchain.training.defaults import make_recipe

NAN = float("nan")
LABELS = ["animal", "dog", "cat"]
TRAIN = ("train", "data=file", "data.train=pets.csv", "l2=1", "output_dir=run")
PREDICT = ("predict", "model_dir=run/model", "output=out.csv")


@pytest.fixture
def pets(tmp_path):
    """Dogs are not tagged as animals, and no feature tells them from cats."""
    rng = np.random.default_rng(0)
    size = rng.normal(size=300)
    pet, dog = size + rng.normal(size=300) > -1, rng.random(300) < 0.6
    frame = pd.DataFrame({"size": size, "animal": pet & ~dog, "dog": pet & dog, "cat": pet & ~dog})
    frame = frame.astype(dict.fromkeys(LABELS, int))
    frame.to_csv(tmp_path / "pets.csv", index=False)
    (tmp_path / "pets.xml").write_text(
        '<labels xmlns="http://mulan.sourceforge.net/labels"><label name="animal">'
        '<label name="dog"/><label name="cat"/></label></labels>'
    )
    return frame


def succeeds(result):
    assert result.status == 0, result.err
    return result


def test_a_nested_xml_file_trains_and_predicts_with_parents(mlchain, pets, tmp_path):
    succeeds(mlchain(*TRAIN, "data.labels=pets.xml", "model=br"))
    (tmp_path / "pets.xml").unlink()
    predictor = load("run/model")
    assert predictor.decisions.rules.to_json()["hierarchy"] == {"animal": ["dog", "cat"]}
    animal = predictor.distribution(pets).beliefs().marginals()[:, 0].mean()
    assert animal == pytest.approx((pets.dog | pets.cat).mean(), abs=0.03)
    for decoder in "joint_mode", "marginal_mode", "f_measure", "top_k", "greedy":
        succeeds(mlchain(*PREDICT, "input=pets.csv", f"decoder={decoder}"))
        out = pd.read_csv("out.csv")
        assert out.dog.any() and (out.animal >= out.dog | out.cat).all()
    scores = json.loads((tmp_path / "run/metrics.json").read_text())
    assert scores["joint_mode"]["log_loss"] is not None  # the test rows gained their parents too


def test_labels_in_the_file_are_used_only_on_request(mlchain, pets):
    succeeds(mlchain(*TRAIN, "data.labels=[animal,dog,cat]"))
    pets[["size"]].to_csv("bare.csv", index=False)
    pets.assign(cat=None, dog=pets.dog.where(pets.index % 2 == 0)).to_csv("part.csv", index=False)
    outputs = []
    for arguments in ["bare.csv"], ["pets.csv"], ["part.csv"], ["part.csv", "given=true"]:
        succeeds(mlchain(*PREDICT, f"input={arguments[0]}", *arguments[1:]))
        outputs.append(pd.read_csv("out.csv"))
    assert outputs[0].equals(outputs[1]) and outputs[0].equals(outputs[2])
    assert not outputs[0].cat.equals(pets.cat)
    assert outputs[3].cat.equals(pets.cat) and outputs[3].dog[::2].equals(pets.dog[::2])
    assert "given=positive" in mlchain(*PREDICT, "input=pets.csv", "given=true").err

    pd.DataFrame({"animal": [1, 0], "cat": [0, 0]}).to_csv("labels.csv", index=False)
    assert "has no features" in mlchain(*PREDICT, "input=labels.csv").err
    succeeds(mlchain(*PREDICT, "input=labels.csv", "given=positive"))
    assert pd.read_csv("out.csv").iloc[0].tolist() == [1, 0, 1]


def test_a_model_with_no_features(mlchain, pets, tmp_path):
    pets[LABELS].rename_axis("id").to_csv("pets.csv")
    assert "data.features=false" in mlchain(*TRAIN, "data.labels=[animal,dog,cat]").err
    succeeds(mlchain(*TRAIN, "data.features=false"))
    (tmp_path / "new.csv").write_text("id,animal,dog,cat\nx,1,,\ny,0,,\nz,,,1\n")
    succeeds(mlchain(*PREDICT, "input=new.csv", "given=true"))
    assert (tmp_path / "out.csv").read_text() == "id,animal,dog,cat\nx,1,0,1\ny,0,1,0\nz,1,0,1\n"

    y = np.repeat([[0, 0], [1, 0], [1, 1]], [40, 28, 32], 0)
    model = MultiLabelClassifier(l2=0).fit(None, y)
    assert_allclose(model.predict_proba(None, given=[[NAN, 0]]), [[0.4118, 0]], atol=2e-3)
    one = MultiLabelClassifier(l2=0, rules={"at_least": 1}).fit(None, y)
    assert one.predict(None, given=[[NAN, NAN]]).tolist() == [[1, 1]]


def test_costs_rules_abstention_and_uncertainty_in_a_file(mlchain, pets):
    succeeds(mlchain(*TRAIN, "data.labels=[animal,dog,cat]", "conformal=0.8", "calibrate=true"))
    predictor = load("run/model")
    p = predictor.predict_proba(pets)
    succeeds(mlchain(*PREDICT, "input=pets.csv", "decoder=costs", "decoder.false_negative={cat:9}"))
    assert_array_equal(pd.read_csv("out.csv"), p > [0.5, 0.5, 0.1])
    succeeds(mlchain(*PREDICT, "input=pets.csv", "decoder=abstain", "decoder.cost=0.3"))
    assert_array_equal(pd.read_csv("out.csv"), np.where(abs(p - 0.5) < 0.2, NAN, p > 0.5))

    options = "expected_loss=subset_zero_one", "top_sets=2", "conformal=true", "tags=true"
    succeeds(mlchain(*PREDICT, "input=pets.csv", *options))
    out = pd.read_csv("out.csv")
    assert out.tags.equals(out.set1.rename("tags")) and "animal; cat" in set(out.set2)
    assert_allclose(out["expected_loss(subset_zero_one)"], 1 - out["p(set1)"], atol=1e-5)
    sizes = (~np.isnan(predictor.conformal_sets(pets)[0][..., 0])).sum(1)
    assert_array_equal(out.conformal_sets, np.where(sizes <= 2, sizes, NAN))
    assert "void" in mlchain(*PREDICT, "input=pets.csv", "rules.exactly=1").err


def test_thresholds_are_saved_and_rules_can_be_added_later(mlchain, pets):
    succeeds(mlchain(*TRAIN, "data.labels=[animal,dog,cat]", "decoder=thresholds"))
    predictor = load("run/model")
    cuts = predictor.decoder["thresholds"]
    succeeds(mlchain(*PREDICT, "input=pets.csv", "decoder=thresholds"))
    assert_array_equal(pd.read_csv("out.csv"), predictor.predict_proba(pets) > cuts)
    other = mlchain(*PREDICT, "input=pets.csv", "decoder=thresholds", "decoder.average=micro")
    assert "must first be fitted" in other.err
    succeeds(mlchain(*PREDICT, "input=pets.csv", "rules.exclusive=[[dog,cat]]", "rules.at_least=1"))
    out = pd.read_csv("out.csv")
    assert (out.dog + out.cat <= 1).all() and out.any(axis=1).all()


def test_given_thresholds_survive_saving(tmp_path):
    y = np.array([[1, 1]] * 2 + [[0, 1]] + [[0, 0]] * 2)
    options = {"decoder": "thresholds", "decoder_options": {"thresholds": [0.3, 0.7]}}
    model = MultiLabelClassifier("br", l2=1, **options).fit(np.zeros((5, 1)), y)
    save(model.predictor_, tmp_path / "model")
    assert_allclose(model.predict_proba([[0]]), [[0.4, 0.6]], atol=1e-3)
    assert (
        model.predict([[0]]).tolist()
        == load(tmp_path / "model").predict([[0]]).tolist()
        == [[1, 0]]
    )


def test_no_held_out_row_reaches_the_model_or_two_fits(monkeypatch):
    x, used = np.arange(200.0)[:, None], []
    y = np.random.default_rng(0).random((200, 2)) < 0.5
    prepare, distribution = fitting.Preprocessor.fit, fitting.Predictor.distribution

    def spy(real, place):
        return lambda *args: used.append(set(args[place].values[:, 0])) or real(*args)

    monkeypatch.setattr(fitting.Preprocessor, "fit", spy(prepare, 0))
    monkeypatch.setattr(fitting.Predictor, "distribution", spy(distribution, 1))
    MultiLabelClassifier(l2=1, calibrate=True, conformal=0.9).fit(x, y)
    assert list(map(len, used)) == [160, 20, 20] and len(set.union(*used)) == 200


def test_a_saved_box_covers_new_rows(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(9000, 2))
    y = (x + rng.standard_t(3, x.shape)) * [1, 100]
    model = MultiTargetRegressor(l2=1, conformal=0.9, held_out_fraction=0.75).fit(
        x[:4000], y[:4000]
    )
    save(model.predictor_, tmp_path / "model")
    low, high = load(tmp_path / "model").conformal_box(x[4000:])
    assert ((low <= y[4000:]) & (y[4000:] <= high)).all(1).mean() == pytest.approx(0.9, abs=0.021)


def test_a_calibrated_scorer_has_probabilities(pets):
    model = MultiLabelClassifier("br", loss="focal", l2=1, calibrate=True, held_out_fraction=0.5)
    p = model.fit(pets[["size"]], pets[LABELS]).predict_proba(pets[["size"]])
    assert_allclose(p.mean(0), pets[LABELS].mean(), atol=0.06)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rules": {"exclusive": [LABELS], "exactly": 2}}, "contradict"),
        ({"rules": {"at_lest": 1}}, "rules.at_least"),
        ({"rules": {"at_least": 1}, "loss": "focal", "model": "br"}, "Rules need a probability"),
        ({"decoder": "costs", "decoder_options": {"false_positive": {"dgo": 2}}}, "dog"),
        ({"conformal": 0.999}, "needs 999 held-out rows"),
        ({"calibrate": True, "held_out_fraction": 0}, "too few"),
    ],
)
def test_what_cannot_work_is_refused_before_training(pets, options, message, monkeypatch):
    monkeypatch.setattr(fitting.Stages, "run", lambda *_: pytest.fail("it trained"))
    with pytest.raises(InputError, match=message):
        MultiLabelClassifier(**options).fit(pets[["size"]], pets[LABELS])


def test_a_guarantee_is_not_claimed_for_other_questions(pets):
    model = MultiLabelClassifier(l2=1, decoder="recall_control").fit(pets[["size"]], pets[LABELS])
    assert isinstance(model.predictor_.find_decoder(), decoders.RecallControl)
    with pytest.raises(InputError, match="does not hold"):
        model.predict(pets[["size"]], given={"dog": 1})


def test_half_of_yeasts_labels_cut_the_errors_on_the_rest(data_dir):
    training = read_dataset(data_dir / "yeast/yeast-train.arff", data_dir / "yeast/yeast.xml")
    test = read_dataset(data_dir / "yeast/yeast-test.arff", like=training.schema)
    predictor, y = fitting.fit(training, make_recipe(model="pcc")), binary(test.targets)
    hidden = np.random.default_rng(0).random(y.shape).argsort(1) < y.shape[1] // 2
    plain, informed = (
        (predictor.predict(test.features, "marginal_mode", given) != y)[hidden].mean()
        for given in (None, np.where(hidden, NAN, y))
    )
    print(plain, informed)
    assert informed <= 0.65 * plain


def test_naming_the_models_own_decoder_keeps_its_settings(mlchain, pets):
    trained = mlchain(*TRAIN, "data.labels=-3", "decoder=top_k", "decoder.k=1", "resume=true")
    assert "no run to resume" in succeeds(trained).out
    for typed, count in ((), 1), (("decoder.k=3",), 3):
        succeeds(mlchain(*PREDICT, "input=pets.csv", "decoder=top_k", *typed))
        assert (pd.read_csv("out.csv").sum(axis=1) == count).all()
