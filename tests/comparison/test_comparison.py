import numpy as np
import pytest
from scipy import sparse

from mlchain.comparison.baselines import KINDS, Baseline
from mlchain.comparison.entries import read_entry
from mlchain.comparison.folds import split
from mlchain.tasks import Labels
from tests.problems import dataset_of, labels_problem


@pytest.mark.parametrize("time_ordered", [False, True])
def test_no_fold_trains_on_its_test_rows_or_on_the_future(time_ordered):
    y = labels_problem()[1]
    y[5] = np.nan
    folds = split(y, 4, 0, time_ordered)
    tested = np.concatenate([test for _, test in folds])
    assert len(set(tested)) == len(tested) == (95 if time_ordered else 119)
    assert 5 not in tested
    for training, test in folds:
        assert not set(training) & set(test)
        assert (training.max() < test.min()) == time_ordered


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("gaps", [False, True])
def test_baselines_learn_with_sparse_features_constant_labels_and_gaps(kind, gaps):
    x, y = labels_problem(rows=300)
    y[:, 2], y[:, 3] = 0, 1
    if gaps:
        y[:200][np.random.default_rng(0).random((200, 4)) < 0.6] = np.nan
    rows = dataset_of(sparse.csr_array(x), y)
    fit = Baseline(kind, Labels, False).run(rows.take(slice(200)), rows.take(slice(200, None)), 0)
    assert fit.scores["predict"]["hamming_loss"] < 0.11
    assert fit.scores["ranking"]["rank_loss"] < 0.05


def test_a_models_own_settings_win_over_shared_ones():
    own = {"model": "br", "encoder": "mlp", "encoder.hidden": 8, "loss": "focal", "l2": 3}
    recipe = read_entry(own, {"l2": 1, "optimizer.patience": 2}, True, ()).recipe
    assert (recipe.encoder.arguments["hidden"], recipe.loss.type) == (8, "Focal")
    assert (recipe.l2, recipe.optimizer.patience, recipe.time_ordered) == (3, 2, True)
