import unicodedata

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from mlchain.data import text
from mlchain.data.text import TfIdf

TRAIN = ["the cat sat on the mat", "a dog sat", "The dog and the cat", ""]


def test_weights_agree_with_scikit_learn():
    new = [*TRAIN, "cats chase the the zebra"]
    words = TfidfVectorizer(token_pattern=r"\w+", ngram_range=(1, 2), sublinear_tf=True)
    grams = TfidfVectorizer(analyzer=_grams, sublinear_tf=True)
    expected = np.hstack([v.fit(TRAIN).transform(new).toarray() for v in (words, grams)])
    np.testing.assert_allclose(TfIdf.fit(TRAIN).transform(new).toarray(), expected, atol=1e-6)


def _grams(document):
    words = [f" {word} " for word in document.lower().split()]
    return [w[i : i + n] for w in words for n in (2, 3, 4) for i in range(len(w) + 1 - n)]


@pytest.mark.parametrize(
    ("document", "terms"),
    [
        ("हिन्दी भाषा", {"हिन्दी", "भाषा"}),
        ("用iPhone拍照", {"iphone", "拍", "拍 照"}),
        ("Straße?! 🙂", {"strasse", "?", "🙂"}),
    ],
)
def test_any_script(document, terms):
    assert terms <= TfIdf.fit([document]).words.keys()


def test_accents_are_the_same_however_they_are_stored():
    model = TfIdf.fit(["hyvää päivää", "café"])
    rows = model.transform([unicodedata.normalize(form, "Päivää") for form in ("NFC", "NFD")])
    assert rows[[0]].nnz and not (rows[[0]] - rows[[1]]).nnz


def test_the_vocabulary_keeps_the_commonest_terms(monkeypatch):
    monkeypatch.setattr(text, "MAX_TERMS", 2)
    assert TfIdf.fit(["z", "z", "b", "b", "a", "z"]).words == {"z": 3, "b": 2}
