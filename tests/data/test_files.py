import subprocess
import sys

import numpy as np
import pytest

from mlchain.data.files import read_dataset
from mlchain.data.targets import binary
from mlchain.errors import InputError

PUBLIC = {
    "emotions/emotions-train.arff": ("emotions.xml", 391, 72, 6),
    "scene/scene-train.arff.gz": ("scene.xml", 1211, 294, 6),
    "yeast/yeast-train.arff": ("yeast.xml", 1500, 103, 14),
    "enron/enron-train.arff": ("enron.xml", 1123, 1001, 53),
    "medical/medical-train.arff": ("medical.xml", 333, 1449, 45),
    "bibtex/bibtex-train.arff.gz": ("bibtex.xml", 4880, 1836, 159),
    "delicious/delicious-train.arff.gz": ("delicious.xml", 12920, 500, 983),
    "tmc2007-500/tmc2007-500-train.arff.gz": ("tmc2007-500.xml", 21519, 500, 22),
    "atp1d/atp1d.arff": (-6, 337, 411, 6),
    "enb/enb.arff": (-2, 768, 8, 2),
    "jura/jura.arff": (-3, 359, 15, 3),
    "scpf/scpf.arff": (-3, 1137, 23, 3),
    "wq/wq.arff": (-14, 1060, 16, 14),
    "scm20d/scm20d.arff.gz": (-16, 8966, 61, 16),
    "meka-music/Music.arff": (None, 592, 71, 6),
    "solar_flare/solar_flare.arff": (None, 323, 10, 3),
    "thyroid/thyroid-L7.arff": (None, 9172, 29, 7),
    "imdb/Imdb.arff.bz2": (None, 120919, 1001, 28),
    "yeast-libsvm/yeast_train.txt": (None, 1500, 103, 14),
    "goemotions/train.tsv.gz": ("column2", 43410, 1, 28),
    "makupalat/makupalat-train.tsv.gz": (-1, 15212, 1, 1179),
}


@pytest.mark.parametrize("name", PUBLIC)
def test_public_sets_have_their_shapes(data_dir, name):
    labels, rows, features, targets = PUBLIC[name]
    path = data_dir / name
    data = read_dataset(path, path.with_name(labels) if str(labels).endswith(".xml") else labels)
    assert data.features.values.shape == (rows, features)
    assert data.targets.values.shape == (rows, targets)
    for test in path.parent.glob("*test*"):
        assert read_dataset(test, like=data.schema).features.names == data.features.names


def test_two_formats_of_yeast_agree(data_dir):
    arff = read_dataset(data_dir / "yeast/yeast-test.arff", -14)
    libsvm = read_dataset(data_dir / "yeast-libsvm/yeast_test.txt", like=arff.schema)
    np.testing.assert_array_equal(libsvm.features.values.toarray(), arff.features.values)
    np.testing.assert_array_equal(binary(libsvm.targets), binary(arff.targets))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "Cannot read .*nowhere.csv"),
        ({"seperator": ";"}, "Unknown option data.seperator"),
        ({"decimal": ";"}, "data.decimal must be"),
        ({"delimiter": "::"}, "data.delimiter must be"),
    ],
)
def test_bad_settings(tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        read_dataset(tmp_path / "nowhere.csv", -1, **options)


def test_importing_loads_no_file_library():
    code = (
        "import sys, mlchain.data.files; print({'pyarrow', 'python_calamine'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


SAMPLES = {
    "a.arff": "@attribute x real\n@attribute s string\n@attribute y {0,1}\n@data\n"
    "1,'a b',0\n{0 2},{3}\n",
    "a.csv": 'id,x,day,s,y\n1,1.5,2024-01-02,"a, b",u; v\n2,3,2024-03-04,c,v\n',
    "a.jsonl": '{"x": 1.5, "s": "a", "y": ["u", "v"]}\n{"x": 2, "s": "b", "y": []}\n',
    "a.svm": "2 3 2\n0,1 0:1.5\n1 2:1\n",
}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_file_is_read_or_refused_but_never_crashes(tmp_path, name):
    path, labels = tmp_path / name, None if name == "a.svm" else "y"
    path.write_text(SAMPLES[name])
    like, random, refused = read_dataset(path, labels).schema, np.random.default_rng(0), 0
    for trial in range(150):
        text = SAMPLES[name]
        for start in random.integers(len(text), size=random.integers(1, 4)):
            piece = random.choice(["", *"\n ,;:'\"{}[]?%-.01x\\\t"])
            text = text[:start] + piece + text[start + random.choice([0, 1, 1, 4, 30]) :]
        path.write_text(text)
        try:
            data = read_dataset(path, labels, like=like if trial % 2 else None)
            assert len(data.features) == len(data.targets)
        except InputError:
            refused += 1
    assert 0 < refused < 150
