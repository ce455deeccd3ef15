"""Small data sets, and a short way to train on them."""

import numpy as np

from mlchain.data.arrays import as_table
from mlchain.data.table import Dataset
from mlchain.training.defaults import make_recipe
from mlchain.training.fit import fit


def labels_problem(rows=120, features=5, labels=4, seed=0):
    """Labels that follow the features, and each other through a shared noise term."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, features))
    scores = x @ rng.normal(size=(features, labels)) + 0.5 * rng.normal(size=(rows, 1))
    return x, (scores > 0.3).astype(float)


def constant_feature(counts):
    """One constant feature, and label rows such as `{"00": 40, "1?": 28}`."""
    rows = [[np.nan if bit == "?" else int(bit) for bit in bits] for bits in counts]
    y = np.repeat(np.array(rows, float), list(counts.values()), axis=0)
    return np.ones((len(y), 1)), y


def dataset_of(x, y):
    return Dataset(as_table(x), as_table(y))


def train(x, y, stages=None, max_epochs=None, accelerator="cpu", **choices):
    trainer = {"accelerator": accelerator} | ({"max_epochs": max_epochs} if max_epochs else {})
    return fit(dataset_of(x, y), make_recipe(trainer_options=trainer, **choices), stages)
