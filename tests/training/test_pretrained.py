import json
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose

import mlchain
from mlchain.data.arrays import as_table
from mlchain.data.tensors import to_features
from mlchain.encoders import Transformer
from tests.problems import train

transformers = pytest.importorskip("transformers")

NAME = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = ["my dog barks all night", "the cat sleeps", "we baked fresh bread", "pasta for dinner"] * 4
Y = np.array([[1, 0], [1, 0], [0, 1], [0, 1]] * 4)


@pytest.fixture(scope="module")
def minilm():
    try:
        return [
            kind.from_pretrained(NAME)
            for kind in (transformers.AutoTokenizer, transformers.AutoModel)
        ]
    except OSError as error:
        pytest.skip(f"{NAME} cannot be loaded here: {error}")


@pytest.fixture
def folder(minilm, tmp_path):
    """A tiny network with MiniLM's tokenizer."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 12, "intermediate_size": 12, "num_hidden_layers": 1}
    for part in (minilm[0], transformers.BertModel(transformers.BertConfig(**sizes))):
        part.save_pretrained(tmp_path / "network")
    return tmp_path / "network"


def test_a_frozen_network_knows_words_that_training_lacks(minilm, capfd):
    predictor = train(TEXTS, Y, encoder="transformer", l2=0.1)
    assert capfd.readouterr() == ("", "")
    new = ["a puppy and a kitten play in the garden", "a tasty pizza"]
    assert predictor.predict(new).tolist() == [[1, 0], [0, 1]]
    tokenizer, network = minilm
    with torch.no_grad():
        expected = [network(**tokenizer(t, return_tensors="pt"))[0][0].mean(0) for t in new]
    found = predictor.model.encoder(to_features(predictor.preprocessor.transform(as_table(new))))
    assert_allclose(found, torch.stack(expected), atol=1e-4)


@pytest.mark.parametrize("fine_tune", [False, True])
def test_a_saved_model_needs_nothing_else(folder, fine_tune, tmp_path, device):
    x = pd.DataFrame({"a": TEXTS, "size": range(16), "kind": list("wxyz") * 4, "b": TEXTS[::-1]})
    options = {"name": str(folder), "fine_tune": fine_tune, "max_length": 6}
    predictor = train(x, Y, None, 2, device.type, encoder="transformer", encoder_options=options)
    start = transformers.AutoModel.from_pretrained(folder).embeddings.word_embeddings.weight
    moved = (predictor.model.encoder.pretrained.embeddings.word_embeddings.weight - start).abs()
    assert (moved.max() > 0) == fine_tune
    assert moved.max() < 1e-3 and not moved[-1].any()  # its own rate, and no penalty
    assert predictor.model.encoder.out_features == 12 + 1 + 4 + 12
    shutil.rmtree(folder)
    mlchain.save(predictor, tmp_path / "model")
    assert {path.suffix for path in (tmp_path / "model").iterdir()} == {".json", ".safetensors"}
    assert str(folder) not in (tmp_path / "model" / "model.json").read_text()
    x.loc[0, "a"], x.loc[1, "a"] = None, "very long " * 1000
    expected = predictor.predict_proba(x)
    for again in (mlchain.load(tmp_path / "model", device), pickle.loads(pickle.dumps(predictor))):
        assert_allclose(again.predict_proba(x), expected, atol=1e-4)
        assert_allclose(again.predict_proba(x[3:4]), expected[3:4], atol=1e-4)
        assert again.predict(x[:0]).shape == (0, 2)


@pytest.mark.parametrize("kind", ["t5", "roberta", "mpnet", "distilbert", "gpt2"])
def test_other_architectures_ignore_padding(kind):
    config = {"model_type": kind, "vocab_size": 9, "hidden_size": 12, "num_hidden_layers": 1}
    encoder, x = Transformer(4, config, [0], 4).eval(), torch.tensor([[4.0, 5, 0, 0], [6, 7, 8, 9]])
    assert_allclose(encoder(x)[:1], encoder(x[:1]), atol=1e-4)


def test_code_beside_a_network_is_never_run(folder):
    (folder / "own.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")
    config = json.loads((folder / "config.json").read_text())
    config["auto_map"] = {"AutoConfig": "own.Config", "AutoModel": "own.Model"}
    saved = config | {"_attn_implementation_internal": "own", "attn_implementation": "own"}
    assert Transformer(4, saved, [0], 4)(torch.ones(1, 4)).shape == (1, 12)
    (folder / "config.json").write_text(json.dumps(config | {"model_type": "own"}))
    with pytest.raises(mlchain.InputError, match="no code of its own"):
        train(TEXTS, Y, encoder="transformer", encoder_options={"name": str(folder)})
    assert not (folder / "ran").exists()


def test_what_cannot_work_is_refused(folder, monkeypatch):
    def fit(x, **options):
        train(x, Y, encoder="transformer", encoder_options={"name": str(folder), **options})

    with pytest.raises(mlchain.InputError, match="needs a text column"):
        fit(np.eye(16))
    with pytest.raises(mlchain.InputError, match="max_length"):
        fit(TEXTS, max_length=513)
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(mlchain.InputError, match=r"pip install \"\.\[text\]\""):
        fit(TEXTS)


def test_nothing_else_imports_transformers():
    # Not training: torchmetrics, which Lightning loads, imports it wherever it is installed.
    code = "import sys, mlchain.saving, mlchain.encoders; print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert {"mlchain.encoders.transformer", "mlchain.data.token_ids"} <= modules
    assert not modules & {"transformers", "tokenizers"}
