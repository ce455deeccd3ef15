import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mlchain
from mlchain import saving
from mlchain.errors import InputError
from tests.problems import labels_problem, train

X, Y = labels_problem()


@pytest.fixture(scope="module")
def predictor():
    options = {
        "model_options": {"order": [2, 0, 3, 1], "hidden": 4},
        "decoder_options": {"beta": 3},
    }
    return train(X, Y, encoder="mlp", decoder="f_measure", l2=1.0, max_epochs=3, **options)


@pytest.fixture
def folder(predictor, tmp_path):
    mlchain.save(predictor, tmp_path / "model")
    return tmp_path / "model"


def test_the_folder_alone_predicts_in_a_new_process(predictor, folder, tmp_path):
    np.save(tmp_path / "x.npy", X)
    code = (
        "import sys, numpy, mlchain;"
        "numpy.save('y.npy', mlchain.load('model').predict(numpy.load('x.npy')));"
        "sys.exit(bool({'lightning', 'hydra', 'torchmetrics'} & sys.modules.keys()))"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    assert_array_equal(np.load(tmp_path / "y.npy"), predictor.predict(X))
    assert sorted(path.suffix for path in folder.iterdir()) == [".json", ".safetensors"]


@pytest.mark.parametrize("pattern", ["*.json", "*.safetensors"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda content: None,
        lambda content: content[: len(content) // 2],
        lambda content: b"[]",
        lambda content: content.replace(b"0", b"1", 1),
    ],
)
def test_a_damaged_folder_is_refused(folder, pattern, damage):
    (path,) = folder.glob(pattern)
    content = damage(path.read_bytes())
    path.unlink() if content is None else path.write_bytes(content)
    with pytest.raises(InputError, match="model"):
        mlchain.load(folder)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"head": {"type": "os.system"}}, "Unknown member"), ({"format": 99}, "format 99")],
)
def test_only_known_classes_and_formats_load(folder, change, message):
    description = json.loads((folder / "model.json").read_text()) | change
    del description["sha256"]
    description["sha256"] = saving._checksum(description)
    (folder / "model.json").write_text(json.dumps(description))
    with pytest.raises(InputError, match=message):
        mlchain.load(folder)


@pytest.mark.parametrize("failing", [".safetensors", ".json"])
def test_a_full_disk_leaves_the_earlier_model_whole(predictor, folder, monkeypatch, failing):
    other, write = train(X, 1 - Y, l2=1.0), Path.write_bytes

    def write_half(path, content):
        write(path, content[: len(content) // 2] if path.suffix == failing else content)
        if path.suffix == failing:
            raise OSError("No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_half)
    for destination in folder, folder.with_name("new"):
        with pytest.raises(OSError, match="No space"):
            mlchain.save(other, destination, overwrite=True)
    assert_array_equal(mlchain.load(folder).predict(X), predictor.predict(X))
    assert list(folder.parent.iterdir()) == [folder]


def test_other_files_are_never_overwritten(predictor, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="not a model"):
        mlchain.save(predictor, tmp_path, overwrite=True)


def test_the_wrong_number_of_features_is_refused(predictor):
    with pytest.raises(InputError, match="5 features"):
        predictor.predict(X[:, :4])
