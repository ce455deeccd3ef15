"""Commands on files that come in pieces."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from mlchain import load
from mlchain.training import on_disk
from mlchain.training.datamodule import DataModule
from tests.problems import labels_problem

TRAIN = ("train", "data=file", "l2=1", "report=false", "output_dir=run")


@pytest.fixture
def shrink(monkeypatch):
    def small():
        monkeypatch.setattr("mlchain.data.pieces.MOST_ROWS", 40)
        monkeypatch.setattr("mlchain.data.readers.parts.TOP_ROWS", 5)
        monkeypatch.setattr("mlchain.cli.sharded.SAMPLE_ROWS", 80)
        monkeypatch.setattr("mlchain.training.on_disk.BLOCK_CELLS", 100)
        monkeypatch.setattr("mlchain.training.on_disk.SHUFFLED_BLOCKS", 4)

    return small


def write_shards(columns, folder="shards"):
    table = pa.table(columns)
    Path(folder).mkdir()
    for start in range(0, len(table), 150):
        parquet.write_table(table[start : start + 150], f"{folder}/part-{start}.parquet")


def tagged(rows):
    x, y = labels_problem(rows)
    tags = ["; ".join(np.array([*"abcd"])[row == 1]) or "e" for row in y]
    return {f"f{i}": column for i, column in enumerate(x.T)} | {"tags": tags}


@pytest.mark.parametrize("model", ["pcc", "label_tree", "regressor_chain"])
def test_pieces_give_the_output_and_the_scores_of_the_whole(mlchain, shrink, model):
    x, y = labels_problem(200)
    cells = ["; ".join(np.array([*"abcd"])[row == 1]) for row in y]
    if model == "regressor_chain":
        cells = [f"{value:.3f}" for value in x.sum(1) + y[:, 0]]
    lines = [f"r{i},{x[i, 0]:.3f},{x[i, 1]:.3f},{cell}\n" for i, cell in enumerate(cells)]
    Path("a.csv").write_text("".join(["id,u,v,y\n", *lines]))
    lines[60:150] = [f"r{i},1,2,?\n" for i in range(60, 150)]
    lines[190] = lines[190] if model == "regressor_chain" else "r190,1,2,a; unseen\n"
    Path("b.csv").write_text("".join(["id,u,v,y\n", *lines]))
    assert mlchain(*TRAIN, "data.train=a.csv", "data.labels=y", f"model={model}").status == 0
    inputs, printed = ("model_dir=run/model", "input=b.csv"), []
    for name in ("whole", "pieces"):
        for suffix in ("csv", "parquet"):
            assert mlchain("predict", *inputs, f"output={name}.{suffix}").status == 0
        printed.append(mlchain("evaluate", *inputs, f"output={name}.json").out)
        shrink()
    assert parquet.ParquetFile("pieces.parquet").num_row_groups == 5
    whole, pieces = (parquet.read_table(f"{n}.parquet").to_pydict() for n in ("whole", "pieces"))
    for column, values in whole.items():
        assert pieces[column] == pytest.approx(values, abs=1e-5)
    assert len(Path("pieces.csv").read_text().splitlines()) == 201
    whole, pieces = (json.loads(Path(f"{n}.json").read_text()) for n in ("whole", "pieces"))
    assert pieces == {decoder: pytest.approx(row, rel=1e-6) for decoder, row in whole.items()}
    assert ("unseen" in printed[1]) == (model != "regressor_chain")


@pytest.mark.parametrize("text", [False, True], ids=["dense", "sparse"])
def test_shards_give_the_optimum_of_all_rows(mlchain, shrink, text):
    columns = tagged(401)
    columns["tags"][333], columns["tags"][77] = "rare", ""
    if text:  # sparse features, of which every sample of 80 rows has seen all
        words = [" ".join(f"w{i % 2}x{j}" for j in range(70)) for i in range(401)]
        columns["words"] = words
    write_shards(columns)
    options = ("data.train=shards", "data.labels=tags", "standardize=false", "data.test_fraction=0")
    assert mlchain(*TRAIN, *options, "output_dir=memory").status == 0
    shrink()
    assert "all 401 rows, from disk" in mlchain(*TRAIN, *options).out
    rows = pytest.importorskip("pandas").DataFrame(columns).drop(columns="tags")
    memory, disk = load("memory/model"), load("run/model")
    assert disk.label_names == [*"abcde", "rare"]
    assert disk.predict_proba(rows) == pytest.approx(memory.predict_proba(rows), abs=0.01)


@pytest.mark.parametrize("ordered", [False, True])
def test_an_epoch_over_shards_has_each_training_row_once(mlchain, shrink, monkeypatch, ordered):
    write_shards({"row": np.arange(401.0), "y": np.arange(401) % 2})
    seen, tested = [], []

    def watched(self, rows, batches):
        for batch in DataModule.mini_batches(self, rows, batches):
            seen.extend(batch.x[:, 0].tolist())
            yield batch

    def evaluate_rows(predictor, test, keep):
        tested.extend(test.features.values[:, 0])
        raise KeyboardInterrupt

    monkeypatch.setattr(on_disk._OnDisk, "mini_batches", watched)
    monkeypatch.setattr("mlchain.cli.train.evaluate_rows", evaluate_rows)
    shrink()
    options = ("optimizer.name=adam", "optimizer.batch_size=17", "trainer.max_epochs=1")
    options += ("standardize=false", f"time_ordered={ordered}")
    mlchain(*TRAIN, "data.train=shards", "data.labels=y", *options)
    assert (len(tested), sorted(seen + tested)) == (80, list(range(401)))
    assert (min(tested) == 321) == ordered
    assert seen != sorted(seen)


def test_a_run_on_shards_resumes_to_the_same_model(mlchain, shrink, monkeypatch):
    write_shards(tagged(401))
    shrink()
    command = (*TRAIN, "data.train=shards", "data.labels=tags", "encoder=mlp", "trainer=cpu")
    command += ("trainer.max_epochs=3", "checkpoint_seconds=0")
    mlchain(*command, "output_dir=whole")

    def failing(self, steps, epoch=on_disk._OnDisk._epoch):
        if self.trainer.current_epoch == 2:
            raise OSError("the disk is gone")
        yield from epoch(self, steps)

    with monkeypatch.context() as patch:
        patch.setattr(on_disk._OnDisk, "_epoch", failing)
        assert "the disk is gone" in mlchain(*command).err
    assert mlchain(*command, "resume=true").status == 0
    assert Path("run/model/model.json").read_text() == Path("whole/model/model.json").read_text()


def test_a_class_outside_the_sample_is_learned(mlchain, shrink):
    write_shards({"x": np.arange(401) % 2, "y": [0, 1] * 200 + [7]})
    shrink()
    options = ("data.labels=y", "model=multiclass_chain", "data.test_fraction=0")
    assert "from disk" in mlchain(*TRAIN, "data.train=shards", *options).out
    assert load("run/model").task.names == [["0", "1", "7"]]


def test_a_tags_only_row_is_never_held_out(mlchain, shrink):
    columns = tagged(200)
    columns["tags"][100:120] = [f"rare{row}" for row in range(20)]
    write_shards(columns)
    assert mlchain(*TRAIN, "data.train=shards", "data.labels=tags").status == 0
    assert set(columns["tags"][100:120]) <= set(load("run/model").label_names)


def test_a_model_that_needs_all_rows_gets_them_all(mlchain, shrink):
    write_shards(tagged(401))
    shrink()
    options = ("data.labels=tags", "model=decision_tree", "data.test=shards")
    done = mlchain(*TRAIN, "data.train=shards", *options)
    assert ("Training on 401 rows" in done.out, "from disk" in done.out) == (True, False)


def test_shards_with_other_columns_are_refused(mlchain):
    write_shards(tagged(10))
    parquet.write_table(pa.table({"other": [1]}), "shards/part-1.parquet")
    assert "differ in column" in mlchain(*TRAIN, "data.train=shards", "data.labels=tags").err


MEASURE = """
import sys
from mlchain.cli.main import run
for name in ("short", "long"):
    run("predict", ["model_dir=run/model", f"input={name}.csv", "output=out.csv", "device=cpu"])
    print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0], file=sys.stderr)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_ten_times_the_rows_take_the_same_memory(mlchain):
    rows = "".join(f"row{i},{i / 7:.6f},{i % 9}.5,{i % 2},{i % 3 // 2}\n" for i in range(1000))
    for name, thousands in (("a", 1), ("short", 200), ("long", 2000)):
        Path(f"{name}.csv").write_text("id,u,v,a,b\n" + rows * thousands)
    mlchain(*TRAIN, "data.train=a.csv", "data.labels=-2", "model=br")
    done = subprocess.run([sys.executable, "-c", MEASURE], capture_output=True, text=True)
    assert "Wrote 2,000,000 rows" in done.stdout
    short, long = map(int, done.stderr.split())
    assert long < 1.2 * short
