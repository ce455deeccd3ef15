"""Two CPU processes on loopback."""

import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from lightning.pytorch.utilities import rank_zero_only
from pyarrow import parquet

from mlchain import load
from mlchain.cli.main import main
from mlchain.training.trainers import make_trainer
from tests.problems import labels_problem

ROOT = Path(__file__).parents[2]
SMALL = {
    "mlchain.data.pieces.MOST_ROWS": 50,
    "mlchain.data.readers.parts.TOP_ROWS": 5,
    "mlchain.cli.sharded.SAMPLE_ROWS": 60,
    "mlchain.training.on_disk.BLOCK_CELLS": 150,
}
DDP = "trainer=ddp trainer.accelerator=cpu"
TRAIN = "train data=file data.labels=-4 report=false trainer.accelerator=cpu output_dir={0}"
ADAM = "encoder=mlp encoder.dropout=0 l2=1 trainer.max_epochs=3 optimizer.batch_size=15"
SAVED = "model_dir=saved/model input=rows.csv"
COMMANDS = {
    "lbfgs": f"{TRAIN} data.train=rows.csv l2=1 checkpoint_seconds=0",
    "adam": f"{TRAIN} data.train=rows.csv {ADAM} checkpoint_seconds=0",
    "single rows": f"{TRAIN} data.train=few.csv {ADAM} optimizer.batch_size=1",
    "lbfgs shards": f"{TRAIN} data.train=shards l2=1",
    "adam shards": f"{TRAIN} data.train=shards {ADAM}",
    "predict": f"predict {SAVED} output={{0}}.csv probabilities=true",
    "evaluate": f"evaluate {SAVED} output={{0}}.json",
    "bad cell": "predict model_dir=saved/model input=bad.csv output={0}.csv",
}


def place(name, processes):
    return f"{name.replace(' ', '_')}-{processes}"


def cluster(number, rank):
    """By turns, the variables of torchrun on one machine and of SLURM on two."""
    if number % 2:
        slurm = {"NTASKS": 2, "NNODES": 2, "NTASKS_PER_NODE": 1, "PROCID": rank, "NODEID": rank}
        slurm |= {"LOCALID": 0, "JOB_NAME": "job", "JOB_ID": 1, "NODELIST": "127.0.0.1"}
        return {f"SLURM_{k}": v for k, v in slurm.items()}, "trainer.devices=1 trainer.num_nodes=2"
    ranks = {"RANK": rank, "LOCAL_RANK": rank, "GROUP_RANK": 0}
    sizes = {"WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 2}
    return {"TORCHELASTIC_RUN_ID": "job", **ranks, **sizes}, "trainer.devices=2"


def run(command, variables=()):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "environ", os.environ | {k: str(v) for k, v in dict(variables).items()})
        patch.setattr(sys, "argv", ["mlchain", *command.split()])
        for name, value in SMALL.items():
            patch.setattr(name, value)
        try:
            main()
        except SystemExit as stop:
            return stop.code
    return 0


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Every command has run in it, with one process and with two. 241 rows divide by nothing."""
    folder = tmp_path_factory.mktemp("processes")
    rows, names = np.hstack(labels_problem(241)), [*"vwxyz", *"abcd"]
    np.savetxt(folder / "rows.csv", rows, "%g", ",", header=",".join(names), comments="")
    lines = (folder / "rows.csv").read_text().splitlines(keepends=True)
    (folder / "few.csv").write_text("".join(lines[:13]))
    (folder / "bad.csv").write_text("".join([*lines[:80], "1,2,1e999,4,5,0,0,0,0\n", *lines[80:]]))
    (folder / "shards").mkdir()
    for number, some in enumerate(np.array_split(rows, 3)):
        parquet.write_table(pa.table(list(some.T), names), folder / f"shards/{number}.parquet")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        run(COMMANDS["lbfgs"].format("saved"))
        loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
        variables = os.environ | loopback | {"PYTHONPATH": str(ROOT)}
        workers = []
        try:
            for rank in "01":
                with open(f"errors-{rank}", "w") as errors:
                    command = [sys.executable, __file__, rank]
                    workers.append(subprocess.Popen(command, stderr=errors, env=variables))
            for name, command in COMMANDS.items():
                run(command.format(place(name, 1)))
            assert [worker.wait(300) for worker in workers] == [0, 0]
        finally:
            for worker in workers:
                worker.kill()
    return folder


@pytest.mark.parametrize("name", [name for name in COMMANDS if "train" in COMMANDS[name]])
def test_two_processes_fit_the_model_of_one(folder, name):
    one, two = (load(folder / place(name, count) / "model") for count in (1, 2))
    x = labels_problem(241)[0]
    assert two.predict_proba(x) == pytest.approx(one.predict_proba(x), abs=2e-3)


@pytest.mark.parametrize(("name", "suffix"), [("predict", "csv"), ("evaluate", "json")])
def test_two_processes_write_the_file_of_one(folder, name, suffix):
    one, two = ((folder / f"{place(name, count)}.{suffix}").read_text() for count in (1, 2))
    assert one == two


def test_every_row_is_written_once_and_in_order(folder):
    written = np.loadtxt(folder / "predict-2.csv", delimiter=",", skiprows=1)[:, 4:]
    expected = load(folder / "saved/model").predict_proba(labels_problem(241)[0])
    assert written == pytest.approx(expected, abs=1e-4)


def test_the_first_process_reports_a_bad_cell_that_the_second_read(folder):
    assert (folder / "errors-0").read_text().startswith("error: bad.csv, line 81: '1e999'")
    assert not (folder / "bad_cell-2.csv").exists()


def test_lightning_starts_the_second_process_and_one_folder_is_written(folder, tmp_path):
    arguments = f"data=file data.train={folder}/rows.csv data.labels=-4 l2=1 report=false {DDP}"
    (tmp_path / "mlchain_command").write_text("from mlchain.cli.main import main\nmain()")
    done = subprocess.run(
        [sys.executable, "mlchain_command", "train", *arguments.split(), "trainer.devices=2"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert (done.returncode, done.stderr, done.stdout.count("Saved the model")) == (0, "", 1)
    (run_folder,) = tmp_path.glob("outputs/*/*")
    two, one = (
        json.loads((f / "metrics.json").read_text()) for f in (run_folder, folder / "saved")
    )
    assert two["joint_mode"] == pytest.approx(one["joint_mode"], abs=1e-3)


def test_torchrun_needs_only_trainer_ddp(folder, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    arguments = f"{COMMANDS['lbfgs'].format('run')} {DDP}".split()[1:]
    shutil.copy(folder / "rows.csv", tmp_path)
    done = subprocess.run(
        [*torchrun, ROOT / "scripts/train.py", *arguments],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert (done.returncode, done.stdout.count("Saved the model")) == (0, 1), done.stderr
    x = labels_problem(241)[0]
    one, two = (load(f / "model").predict_proba(x) for f in (folder / "saved", tmp_path / "run"))
    assert two == pytest.approx(one, abs=2e-3)


SLURM = {"SLURM_JOB_NAME": "job", "SLURM_NODELIST": "127.0.0.1", "SLURM_NTASKS": "4"}
SLURM |= {"SLURM_PROCID": "0", "SLURM_LOCALID": "0", "SLURM_NODEID": "0"}
TORCHRUN = {"TORCHELASTIC_RUN_ID": "job", "WORLD_SIZE": "4", "LOCAL_WORLD_SIZE": "2"}
TORCHRUN |= {"RANK": "0", "LOCAL_RANK": "0"}


@pytest.mark.parametrize("variables", [TORCHRUN, SLURM | {"SLURM_NTASKS_PER_NODE": "2"}])
def test_the_launcher_gives_the_layout(variables, monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ | variables)
    trainer = make_trainer({"accelerator": "cpu", "strategy": "ddp", "logger": False})
    assert (trainer.num_devices, trainer.num_nodes, trainer.world_size) == (2, 2, 4)


def test_one_slurm_task_starts_the_processes_itself(monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ | SLURM | {"SLURM_NTASKS": "1"})
    trainer = make_trainer({"accelerator": "cpu", "strategy": "ddp", "devices": 2, "logger": False})
    assert trainer.world_size == 2
    assert not trainer.strategy.cluster_environment.creates_processes_externally


def test_one_process_trains_in_a_slurm_job_of_several_tasks(mlchain, arff, monkeypatch):
    for name, value in SLURM.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(rank_zero_only, "rank", 3)  # as Lightning reads it from SLURM_PROCID
    done = mlchain("train", "data=file", f"data.train={arff}", "l2=1", "report=false", "logger=csv")
    assert (done.status, done.err) == (0, "")
    assert list(Path("outputs").rglob("metrics.csv"))


@pytest.mark.parametrize(
    ("variables", "command", "message"),
    [
        (TORCHRUN, "train", "Add trainer=ddp"),
        (TORCHRUN, "predict model_dir=m input=i.csv output=o.csv", "Add trainer=ddp"),
        (TORCHRUN, f"train {DDP} trainer.devices=3", "world size (4)"),
        (TORCHRUN | {"LOCAL_WORLD_SIZE": "4"}, f"train {DDP} trainer.devices=1", "world size (4)"),
        (SLURM, f"train {DDP}", "--ntasks-per-node"),
    ],
)
def test_processes_that_would_not_share_the_work_are_refused(
    mlchain, monkeypatch, variables, command, message
):
    monkeypatch.setattr(os, "environ", os.environ | variables)
    assert message in mlchain(*command.split()).err


@pytest.mark.parametrize(
    ("argument", "message"),
    [("model=random_forest", "cannot be distributed"), ("--multirun", "one process")],
)
def test_what_cannot_be_distributed_says_so(mlchain, argument, message):
    assert message in mlchain("train", *DDP.split(), "trainer.devices=2", argument).err


if __name__ == "__main__":
    for number, (name, command) in enumerate(COMMANDS.items()):
        variables, layout = cluster(number, int(sys.argv[1]))
        variables["MLCHAIN_RENDEZVOUS"] = Path(f"store-{number}").absolute().as_uri()
        status = run(f"{command.format(place(name, 2))} {DDP} {layout}", variables)
        assert status == (name == "bad cell"), name
