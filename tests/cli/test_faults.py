"""Kills, full disks, rival runs and impossible requests."""

import io
import os
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from hydra.core.global_hydra import GlobalHydra
from scipy import sparse

from mlchain import InputError, distributions, load
from mlchain.atomic import staged
from mlchain.cli import train

resource = pytest.importorskip("resource")
pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
TOY = ("train", "data=file", "data.train=toy.arff", "l2=1", "report=false", "trainer=cpu")
PREDICT = ("predict", "model_dir=run/model", "input=toy.arff", "probabilities=true", "device=cpu")


def in_child(work):
    """The exit status of `work` in a copy of this process, or minus the signal that ended it."""
    if not (child := os.fork()):
        try:
            os._exit(work() or 0)
        finally:
            os._exit(99)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def kill_at(moment, sign=signal.SIGKILL):
    """Moments come just after the first folder is made, and before and after each rename."""
    moments, previous = [], [None]

    def hook(event, arguments):
        if event in ("os.mkdir", "os.rename", "os.remove", "os.rmdir", "shutil.rmtree"):
            if "os.rename" in (event, previous[0]) or (previous[0] and not moments):
                moments.append(event)
                if len(moments) == moment + 1:
                    os.kill(os.getpid(), sign)
            previous[0] = event

    sys.addaudithook(hook)


def contents(folder):
    files = filter(Path.is_file, Path(folder).rglob("*"))
    return {str(f.relative_to(folder)): f.read_bytes() for f in files if f.name != "config.yaml"}


def test_a_run_killed_at_any_moment_resumes_to_the_same_result(mlchain, arff):
    mlchain(*TOY, "output_dir=whole")
    for moment in range(100):
        command = (*TOY, f"output_dir=run{moment}")
        status = in_child(lambda m=moment, c=command: kill_at(m) or mlchain(*c).status)
        assert mlchain(*command, "resume=true").status == 0
        found = {k: v for k, v in contents(f"run{moment}").items() if ".staged" not in k}
        assert found == contents("whole"), moment
        if status != -signal.SIGKILL:
            break
    assert (status, moment > 12) == (0, True)


def test_a_terminated_run_does_not_report_success(mlchain, arff):
    command = (*TOY, "output_dir=run", "encoder=mlp", "checkpoint_seconds=0")
    status = in_child(lambda: kill_at(3, signal.SIGTERM) or mlchain(*command).status)
    assert status == 128 + signal.SIGTERM
    assert Path("run/checkpoints").is_dir()


def test_resuming_does_not_overwrite_another_runs_model(mlchain, arff):
    mlchain(*TOY, "output_dir=run")
    assert "already holds a model" in mlchain(*TOY, "output_dir=run", "l2=2", "resume=true").err


@pytest.mark.parametrize("flag", ["resume=false", "resume=true", "overwrite=true"])
def test_a_second_run_on_a_busy_folder_is_refused(mlchain, arff, monkeypatch, flag):
    def rival():
        GlobalHydra.instance().clear()
        return int("Another run is using run" in mlchain(*TOY, "output_dir=run", flag).err)

    def fit_beside_a_rival(*arguments, fit=train.fit):
        monkeypatch.setattr(train, "fit", fit)
        assert in_child(rival) == 1
        return fit(*arguments)

    monkeypatch.setattr(train, "fit", fit_beside_a_rival)
    assert mlchain(*TOY, "output_dir=run").status == 0
    assert load("run/model").chosen["l2"] == 1


def test_a_folder_of_someone_elses_checkpoints_is_kept(mlchain, arff):
    Path("run/checkpoints").mkdir(parents=True)
    Path("run/checkpoints/mine.pt").write_text("mine")
    assert "not from mlchain" in mlchain(*TOY, "output_dir=run", "overwrite=true").err
    assert contents("run") == {"checkpoints/mine.pt": b"mine"}


def on_a_full_disk(mlchain, room, *command):
    """Whether the command ends with one message when no file may pass `room` bytes."""

    def work():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
        done = mlchain(*command)
        return int(done.status == 1 and done.err.startswith("error: ") and "large" in done.err)

    return in_child(work) == 1


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
def test_a_full_disk_while_predicting_keeps_the_earlier_output(mlchain, arff, suffix):
    mlchain(*TOY, "output_dir=run")
    Path(f"out.{suffix}").write_text("earlier")
    before = contents(".")
    assert on_a_full_disk(mlchain, 1000, *PREDICT, f"output=out.{suffix}")
    assert contents(".") == before


@pytest.mark.parametrize("room", [10, 1000])
def test_a_full_disk_while_training_keeps_the_earlier_model(mlchain, arff, room):
    mlchain(*TOY, "output_dir=run")
    model, scores = contents("run/model"), Path("run/metrics.json").read_text()
    again = (*TOY, "output_dir=run", "l2=2", "overwrite=true")
    assert on_a_full_disk(mlchain, room, *again)
    assert (contents("run/model"), Path("run/metrics.json").read_text()) == (model, scores)
    assert mlchain(*again, "resume=true").status == 0
    assert load("run/model").chosen["l2"] == 2


def test_a_killed_prediction_keeps_the_earlier_output_and_its_remains_are_removed(mlchain, arff):
    mlchain(*TOY, "output_dir=run")
    Path("out.csv").write_text("earlier")
    status = in_child(lambda: kill_at(1) or mlchain(*PREDICT, "output=out.csv").status)
    assert (status, Path("out.csv").read_text()) == (-signal.SIGKILL, "earlier")
    assert list(Path().glob(".staged-*/work/out.csv"))
    with staged(Path("other.txt")) as under_way:
        under_way.write_text("kept")
        assert in_child(lambda: mlchain(*PREDICT, "output=out.csv").status) == 0
    assert Path("other.txt").read_text() == "kept"
    assert not list(Path().glob(".staged-*"))


def huge(suffix):
    content = io.BytesIO()
    if suffix == "npy":
        header = {"descr": "<f8", "fortran_order": False, "shape": (1000, 10**12)}
        np.lib.format.write_array_header_1_0(content, header)
    elif suffix == "npz":
        sparse.save_npz(content, sparse.csr_array(([1.0], [5], [0, 1]), (1, 10**12)))
    return content.getvalue() or b"1 1000000000000 2\n0,1 5:1\n"


@pytest.mark.parametrize(
    ("suffix", "advice"), [("svm", "hash"), ("npz", "hash"), ("npy", "sparse")]
)
def test_a_header_that_claims_a_trillion_features_is_refused(mlchain, arff, suffix, advice):
    Path(f"huge.{suffix}").write_bytes(huge(suffix))
    mlchain(*TOY, "output_dir=run")
    assert advice in mlchain(*TOY, f"data.train=huge.{suffix}").err
    assert advice in mlchain(*PREDICT, f"input=huge.{suffix}", "output=out.csv").err


def test_enumerating_sixty_labels_is_refused():
    with pytest.raises(InputError, match="Use `top_sets` or `sample`"):
        distributions.Chain(torch.zeros(1, 60), torch.zeros(60, 60)).log_prob_table()
