"""Example F1 on GoEmotions: `python -m mlchain.benchmarks.goemotions FOLDER [ENCODER ...]`."""

import sys
import time
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier

from mlchain.data.files import read_dataset
from mlchain.data.table import Dataset
from mlchain.data.targets import binary
from mlchain.training.defaults import make_recipe
from mlchain.training.fit import fit


def read(folder: Path) -> list[Dataset]:
    """The training, development and test rows."""
    first, *others = (next(folder.glob(f"{part}.tsv*")) for part in ("train", "dev", "test"))
    training = read_dataset(first, "column2", label_names=folder / "labels.txt")
    return [training, *(read_dataset(path, like=training.schema) for path in others)]


def example_f1(dataset: Dataset, prediction: np.ndarray) -> float:
    return f1_score(binary(dataset.targets), prediction, average="samples", zero_division=1)


def peer(training: Dataset, dev: Dataset, test: Dataset) -> float:
    """Word n-grams, C and the threshold are chosen on the development rows."""
    texts, results = [d.features.texts["column1"] for d in (training, dev, test)], []
    for longest in (1, 2):
        words = TfidfVectorizer(ngram_range=(1, longest), min_df=2, sublinear_tf=True).fit(texts[0])
        x, x_dev, x_test = map(words.transform, texts)
        for c in (1, 3, 10):
            model = OneVsRestClassifier(LogisticRegression(C=c, solver="liblinear"))
            p = model.fit(x, binary(training.targets)).predict_proba(x_dev)
            best, threshold = max((example_f1(dev, p > t), t) for t in np.arange(0.1, 0.5, 0.02))
            results.append((best, example_f1(test, model.predict_proba(x_test) > threshold)))
    return max(results)[1]


def ours(training: Dataset, test: Dataset, encoder: str) -> float:
    predictor = fit(training, make_recipe(encoder=encoder))
    return example_f1(test, predictor.predict(test.features, "f_measure"))


def main(folder: str, *encoders: str) -> None:
    """Fails unless the default model beats scikit-learn."""
    training, dev, test = read(Path(folder))
    scores = {}
    for name in dict.fromkeys(("scikit-learn", "linear", *encoders)):
        start = time.process_time()
        is_peer = name == "scikit-learn"
        scores[name] = peer(training, dev, test) if is_peer else ours(training, test, name)
        seconds = time.process_time() - start
        print(f"{name:14} example F1 {scores[name]:.4f}  {seconds:6.0f} s of CPU", flush=True)
    if scores["linear"] <= scores["scikit-learn"]:
        sys.exit("mlchain did not beat scikit-learn.")


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
