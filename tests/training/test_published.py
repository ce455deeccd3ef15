"""The linear chain against Waegeman et al., JMLR 2014, table 4."""

import pytest

from mlchain.data.files import read_dataset
from mlchain.data.named import locate
from mlchain.evaluation import evaluate
from mlchain.training.defaults import make_recipe
from mlchain.training.fit import fit


@pytest.mark.parametrize(
    ("name", "hamming", "subset", "f1"),
    [
        ("scene", 0.0989, 0.3487, 0.7278),
        ("yeast", 0.1956, 0.7634, 0.6563),
        ("enron", 0.0463, 0.8256, 0.5908),
    ],
)
def test_the_chain_matches_the_published_figures(data_dir, name, hamming, subset, f1):
    files = locate(name, data_dir)
    training = read_dataset(files.train, files.labels)
    predictor = fit(training, make_recipe(model="pcc", encoder="linear"))
    scores = evaluate(predictor, read_dataset(files.test, like=training.schema))
    assert scores["marginal_mode"]["hamming_loss"] <= hamming + 0.005
    assert scores["joint_mode"]["subset_zero_one_loss"] <= subset + 0.02
    assert scores["f_measure"]["example_f1"] >= f1 - 0.02
