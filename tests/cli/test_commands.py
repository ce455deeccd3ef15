import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from mlchain import load
from tests import oracle
from tests.problems import labels_problem

SCRIPTS = Path(__file__).parents[2] / "scripts"
TOY = ("data=file", "data.train=toy.arff", "output_dir=run", "l2=1")


def script(name, *arguments):
    return [sys.executable, str(SCRIPTS / f"{name}.py"), *arguments]


def test_the_default_command_learns_digits_and_writes_one_folder(tmp_path):
    done = subprocess.run(
        script("train", "model=pcc", "loss=logistic"), cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert [path.name for path in tmp_path.iterdir()] == ["outputs"]
    (metrics,) = tmp_path.rglob("metrics.json")
    scores = json.loads(metrics.read_text())
    assert {"marginal_mode", "joint_mode", "f_measure", "greedy", "ranking"} <= scores.keys()
    assert scores["joint_mode"]["subset_zero_one_loss"] < 0.1
    assert f"{scores['f_measure']['example_f1']:.4f}" in done.stdout


def test_train_predict_and_evaluate_agree(mlchain, arff):
    assert mlchain("train", *TOY, "data.test=toy.arff").status == 0
    inputs = ("model_dir=run/model", "input=toy.arff")
    assert mlchain("predict", *inputs, "output=out.csv", "decoder=f_measure").status == 0
    assert Path("out.csv").read_text().startswith("a,b,c,d\n")
    written, (x, y) = np.loadtxt("out.csv", delimiter=",", skiprows=1), labels_problem()
    assert (written == load("run/model").predict(x, decoder="f_measure")).all()

    assert mlchain("evaluate", *inputs, "output=scores.json").status == 0
    scores = json.loads(Path("scores.json").read_text())
    assert scores == json.loads(Path("run/metrics.json").read_text())
    assert scores["f_measure"]["example_f1"] == pytest.approx(1 - oracle.f_loss(y, written).mean())


def test_a_file_without_labels_gives_predictions_and_no_metrics(mlchain, arff):
    mlchain("train", *TOY)
    Path("new.csv").write_text("f4,f3,f2,f1,f0\n0.5,1,2,3,4\n")
    inputs = ("model_dir=run/model", "input=new.csv")
    assert mlchain("predict", *inputs, "output=out.jsonl", "probabilities=true").status == 0
    expected = load("run/model").predict_proba([[4, 3, 2, 1, 0.5]])
    assert json.loads(Path("out.jsonl").read_text())["p(b)"] == pytest.approx(expected[0, 1])
    assert "no labels" in mlchain("evaluate", *inputs).err


def test_a_label_never_seen_in_training_counts_as_missed(mlchain):
    Path("a.csv").write_text("x,tags\n" + "1,cat\n2,cat; dog\n" * 5)
    Path("b.csv").write_text("x,tags\n1,cat; fish\n")
    done = mlchain("train", *TOY, "data.train=a.csv", "data.test=b.csv", "data.labels=tags")
    assert "count as missed (1): fish" in done.out
    scores = json.loads(Path("run/metrics.json").read_text())["joint_mode"]
    assert scores["hamming_loss"] == pytest.approx(1 / 3)


@pytest.mark.parametrize("name", ["données", "data (1)", "a,b", "a=b", "2024", "it's [new]"])
def test_paths_are_taken_as_typed(mlchain, arff, name):
    arff.rename(f"{name}.arff")
    assert mlchain("train", f"data.train={name}.arff", f"output_dir={name}", "l2=1").status == 0
    done = mlchain("predict", f"model_dir={name}/model", f"input={name}.arff", f"output={name}.csv")
    assert done.status == 0
    assert Path(f"{name}.csv").is_file()


def test_label_names_are_taken_as_typed(mlchain):
    Path("a.csv").write_text("x,été,a b,7\n" + "1,0,1,1\n2,1,0,1\n" * 5, encoding="utf-8")
    assert mlchain("train", *TOY, "data.train=a.csv", "data.labels=[été, a b,7]").status == 0
    assert load("run/model").label_names == ["été", "a b", "7"]


def test_multirun_gives_each_job_a_folder(mlchain, arff):
    assert mlchain("train", "--multirun", *TOY, "model=br,lp").status == 0
    kinds = [type(load(f"run/{job}/model").model.head).__name__ for job in (0, 1)]
    assert kinds == ["BinaryRelevance", "LabelPowerset"]


def test_a_logger_gets_every_epoch_and_the_test_scores(mlchain, arff):
    assert mlchain("train", *TOY, "l2=null", "logger=csv").status == 0
    (log,) = Path("run/logs").rglob("metrics.csv")
    table = np.genfromtxt(log, delimiter=",", names=True, deletechars="")
    assert np.isfinite(table["validation_loss"]).any()
    assert np.isfinite(table["test/joint_mode/hamming_loss"][-1])
    assert table["step"][:-1].tolist() == list(range(1, len(table)))


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("modle=pcc", "Did you mean model?"),
        ("model=pccc", "Did you mean pcc?"),
        ("model.hiden=3", "Did you mean model.hidden?"),
        ("+model.colour=3", "model.colour"),
        ("+colour=3", "colour"),
        ("pcc", "key=value"),
        ("l2=strong", "l2 must be a number"),
        ("seed=-1", "seed must be"),
        ("model.order=[0,0,1,2]", "order must list"),
        ("data.train=absent.arff", "absent.arff"),
        ("data.labels=2", "'f0'"),
        ("trainer.accelerator=abacus", "abacus"),
        ("output_dir=toy.arff", "toy.arff"),
        ("encoder=mlp optimizer.learning_rate=1e30", "The loss became"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(mlchain, arff, argument, message):
    done = mlchain("train", *TOY, *argument.split())
    assert done.status == 1
    assert done.err.startswith("error: ")
    assert done.err.count("\n") == 1
    assert message in done.err
    assert list(Path().iterdir()) == [Path("toy.arff")]


def test_a_malformed_file_is_refused_with_its_line(mlchain, arff):
    lines = arff.read_text().splitlines()
    lines[20] = "1,2,3"
    arff.write_text("\n".join(lines))
    assert "line 21" in mlchain("train", *TOY).err


def test_a_failed_prediction_keeps_the_earlier_output(mlchain, arff):
    mlchain("train", *TOY)
    Path("out.csv").write_text("earlier")
    Path("new.csv").write_text("f0,f1\n1,2\n")
    done = mlchain("predict", "model_dir=run/model", "input=new.csv", "output=out.csv")
    assert done.status == 1
    assert "f2" in done.err
    assert Path("out.csv").read_text() == "earlier"
    assert (
        "overwrite"
        in mlchain("predict", "model_dir=run/model", "input=new.csv", "output=new.csv").err
    )
    assert "Set output=" in mlchain("predict", "model_dir=run/model", "input=new.csv").err


def test_a_model_is_overwritten_only_on_request(mlchain, arff):
    mlchain("train", *TOY)
    assert "already holds a model" in mlchain("train", *TOY, "l2=2").err
    assert load("run/model").chosen["l2"] == 1
    assert mlchain("train", *TOY, "l2=2", "overwrite=true").status == 0
    assert load("run/model").chosen["l2"] == 2


def test_a_killed_run_resumes_to_the_same_model(mlchain, arff):
    settings = (*TOY, "encoder=mlp", "checkpoint_seconds=0", "trainer.accelerator=cpu")
    with subprocess.Popen(script("train", *settings), stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and not any(Path("run").glob("checkpoints/*.ckpt")):
            time.sleep(0.005)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert "resume=true" in mlchain("train", *settings).err
    assert "other data or settings" in mlchain("train", *settings, "seed=1", "resume=true").err
    assert mlchain("train", *settings, "resume=true").status == 0
    mlchain("train", *settings, "output_dir=whole")
    assert Path("run/model/model.json").read_text() == Path("whole/model/model.json").read_text()
    assert not Path("run/checkpoints").exists()


@pytest.mark.parametrize("argument", ["--help", "modle=pcc"])
def test_help_and_typos_do_not_wait_for_torch(argument):
    command = [sys.executable, "-X", "importtime", *script("train", argument)[1:]]
    imported = subprocess.run(command, capture_output=True, text=True).stderr
    assert " hydra\n" in imported
    assert " torch\n" not in imported


def test_scores_are_not_given_on_fewer_labels_than_the_model_has(mlchain, arff):
    Path("few.csv").write_text("f0,f1,f2,f3,f4,a,b,C2,d\n1,2,3,4,5,0,1,0,1\n")
    assert "but not 'c'" in mlchain("train", *TOY, "data.test=few.csv").err
    mlchain("train", *TOY)
    inputs = ("model_dir=run/model", "input=few.csv")
    assert "but not 'c'" in mlchain("evaluate", *inputs).err
    assert "must end in .json" in mlchain("evaluate", *inputs, "output=scores.csv").err
    assert mlchain("predict", *inputs, "output=out.csv").status == 0


def test_a_logger_that_cannot_start_does_not_block_the_next_run(mlchain, arff):
    assert "Cannot start the logger" in mlchain("train", *TOY, "+logger._target_=absent.Logger").err
    assert mlchain("train", *TOY).status == 0
