"""Every public set, in its own format, through `train` and `predict`."""

import bz2
import gzip
import json
import re
from pathlib import Path

import pandas as pd
import pytest

from mlchain.data.named import SOURCES, locate

ROWS = 150
MODELS = dict.fromkeys(["atp1d", "enb", "jura", "scpf", "wq", "scm20d"], "regressor_chain")
MODELS |= dict.fromkeys(["solar_flare", "thyroid"], "multiclass_chain")
UNNAMED = {
    "yeast-libsvm": ("*train*", None),
    "goemotions": ("train.tsv*", "column2"),
    "makupalat": ("*-train.tsv*", "column2"),
}


def first_rows(path):
    """The start of a file as it is, under the same suffix."""
    opener = {".gz": gzip.open, ".bz2": bz2.open}.get(path.suffix)
    with (opener or open)(path, "rb") as file:
        content = file.read(2**21)
    header = re.search(rb"(?im)^@data\s+", content)
    start = header.end() if header else 0
    short = Path(path.stem if opener else path.name)
    short.write_bytes(content[:start] + b"".join(content[start:].splitlines(True)[:ROWS]))
    return short


@pytest.mark.parametrize("name", [*SOURCES, *UNNAMED])
def test_it_trains_and_predicts(mlchain, data_dir, name):
    if name in SOURCES:
        path, _, labels = locate(name, data_dir)
    else:
        path, labels = next((data_dir / name).glob(UNNAMED[name][0])), UNNAMED[name][1]
    path = first_rows(path)
    settings = [f"data.train={path}", f"model={MODELS.get(name, 'pcc')}", "data.test_fraction=0.02"]
    settings += [f"data.labels={labels}"] if labels else []
    if name == "goemotions":
        settings.append(f"data.label_names={data_dir / name / 'labels.txt'}")
    run = mlchain("train", "data=file", *settings, "l2=1", "trainer.max_epochs=2", "output_dir=run")
    assert (run.status, run.err) == (0, "")
    assert json.loads(Path("run/metrics.json").read_text())
    targets = int(re.search(r"with ([\d,]+) targets", run.out)[1].replace(",", ""))
    run = mlchain("predict", "model_dir=run/model", f"input={path}", "output=out.csv")
    assert (run.status, run.err) == (0, "")
    table = pd.read_csv("out.csv", keep_default_na=False)
    assert table.shape == (ROWS, targets + (name == "goemotions"))  # its third column is an id
    assert (table != "").all(axis=None)


def test_gaps_in_a_files_labels_reach_training_and_the_scores(mlchain):
    rows = [f"{i % 2},{'?' if i % 5 < 3 else i % 2},{'' if i % 7 < 4 else 1}" for i in range(140)]
    Path("a.csv").write_text("\n".join(["x,odd,always", *rows]))
    run = mlchain("train", "data=file", "data.train=a.csv", "data.labels=-2", "output_dir=run")
    assert run.status == 0
    assert json.loads(Path("run/metrics.json").read_text())["joint_mode"]["hamming_loss"] == 0
    mlchain("predict", "model_dir=run/model", "input=a.csv", "output=out.csv")
    assert pd.read_csv("out.csv").to_numpy().tolist() == [[i % 2, 1] for i in range(140)]
