"""Graphs of parents, order search, ensembles, and labels as hidden nodes."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import mlchain
from mlchain import heads, losses
from mlchain.distributions import MarkovChain
from mlchain.errors import InputError
from mlchain.heads.cross_fit import cross_fit
from tests import oracle
from tests.problems import constant_feature, labels_problem, train


def randomised(head):
    torch.manual_seed(0)
    for parameter in head.double().parameters():
        parameter.data.normal_()
    return head


def links(head):
    """The (parent, child) columns for which the parent changes the child's own term."""
    dist = randomised(head)(torch.ones(1, 2).double())
    sets = torch.eye(dist.num_labels + 1, dist.num_labels).double()[:, None]
    terms = dist.to_columns(dist.label_log_probs(sets))[:, 0]
    return {(i, j) for i, j in (abs(terms[:-1] - terms[-1]) > 1e-12).nonzero().tolist() if i != j}


def test_a_label_sees_what_it_is_allowed_to():
    edges = [(3, 0), (0, 2), (3, 1), (4, 2)]
    assert links(heads.ClassifierChain(2, 5, edges=edges)) == set(edges)
    assert links(heads.ClassifierChain(2, 5, edges=[])) == set()
    assert links(heads.ClassifierChain(2, 14, edges=[(0, 13)])) == {(0, 13)}
    assert links(heads.ClassifierChain(2, 3, [2, 0, 1], memory=1)) == {(2, 0), (0, 1)}
    layered = heads.HiddenLabels(2, 4, layers=[[3], [0, 2], [1]])
    assert links(layered) == {(3, 0), (3, 2), (3, 1), (0, 1), (2, 1)}


def test_a_graph_with_short_edges_is_solved_exactly_and_saved(tmp_path):
    x, y = labels_problem(labels=14)
    edges = [[column + 2, column] for column in range(12)]
    predictor = train(x, y, model_options={"edges": edges}, l2=1.0)
    mlchain.save(predictor, tmp_path / "model")
    dist = mlchain.load(tmp_path / "model").distribution(x[:3])
    assert isinstance(dist, MarkovChain)
    table = predictor.distribution(x[:3]).log_prob_table().exp().double().numpy()
    assert_allclose(dist.marginals(), table @ oracle.sets_of(table), atol=1e-5)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("pcc", {"edges": [[0, 1], [1, 2], [2, 0]]}, "cycle 0 -> 1 -> 2 -> 0"),
        ("pcc", {"edges": [[1, 1]]}, "cycle 1 -> 1"),
        ("pcc", {"edges": [[0, 4]]}, "from 0 to 3"),
        ("pcc", {"edges": [0, 1]}, "pairs"),
        ("pcc", {"order": "best"}, "list or search"),
        ("memm", {"hidden": 8}, "only one"),
        ("memm", {"order": "search"}, "full chain"),
        ("hidden_labels", {"layers": [[0, 1], [1, 2, 3]]}, "each of 0 to 3 once"),
        ("hidden_labels", {"layers": 0}, "layers must be"),
        ("stacking", {"folds": 1}, "folds must be"),
        ("ecc", {"members": 0}, "members must be"),
        ("label_embedding", {"rank": 0}, "rank must be"),
    ],
)
def test_refusals(model, options, message):
    with pytest.raises(InputError, match=message):
        train(*labels_problem(), model=model, model_options=options)


def logic_gates(rows=400):
    a, b = np.random.default_rng(0).integers(0, 2, (2, rows))
    return np.c_[a, b].astype(float), np.c_[a ^ b, a | b, a & b].astype(float)


def test_order_search_puts_xor_after_a_label_that_makes_it_linear():
    x, y = logic_gates()
    plain, searched = (train(x, y, model_options={"order": o}, l2=0.1) for o in (None, "search"))
    assert searched.model.head.order[0] != 0
    assert (searched.predict(x, "greedy") == y).all()
    assert (plain.predict(x, "greedy") != y).any()


def test_synthetic_labels_solve_xor_alone():
    x, y = logic_gates()
    xor = y[:, :1]
    assert (train(x, xor, model="hidden_labels").predict(x) == xor).all()
    without = train(x, xor, model="hidden_labels", model_options={"synthetic": 0})
    assert (without.predict(x) != xor).any()


def test_the_first_layer_holds_the_labels_that_explain_the_rest():
    a, b = torch.rand(2, 500, generator=torch.Generator().manual_seed(0)).round()
    y = torch.stack([a, 1 - a, b, b], 1)
    first, _ = heads.HiddenLabels.prepare(torch.ones(500, 1), y)["layers"]
    assert sorted(column // 2 for column in first) == [0, 1]


def test_an_embedding_has_its_rank():
    x, y = labels_problem(labels=8)
    logits = train(x, y, model="label_embedding", model_options={"rank": 2}).distribution(x).logits
    assert torch.linalg.matrix_rank(logits - logits.mean(0), rtol=1e-4) == 2


def test_a_first_stage_prediction_never_depends_on_its_own_label(monkeypatch):
    monkeypatch.setattr("mlchain.heads.cross_fit._PENALTIES", [1.0])
    x, y = (torch.tensor(part).float() for part in labels_problem(rows=40, features=30))
    changed = torch.cat([1 - y[:1], y[1:]])
    before, after = (cross_fit(x, labels, folds=5) for labels in (y, changed))
    assert_allclose(before.held_out[0], after.held_out[0], atol=0.05)
    assert (x[0] @ (before.weight - after.weight)).abs().min() > 0.5


def test_stacking_solves_xor_from_the_other_labels():
    x, y = logic_gates()
    assert (train(x, y, model="stacking").predict(x) == y).all()
    assert (train(x, y, model="br").predict(x) != y).any()


def test_stacking_follows_row_weights():
    x, y = (torch.tensor(part).float() for part in constant_feature({"1": 100, "0": 100}))
    head = heads.Stacking(1, **heads.Stacking.prepare(x, y, 1 + 3 * y[:, 0]))
    assert_allclose(head(x[:1]).marginals(), 0.8, atol=0.02)


@pytest.mark.parametrize("gaps", [0, 0.2])
def test_an_ensemble_is_the_mean_of_chains_fitted_alone(gaps):
    x, y = labels_problem()
    y[np.random.default_rng(0).random(y.shape) < gaps] = np.nan
    ensemble = train(x, y, model="ecc", model_options={"members": 3}, l2=1.0)
    orders = ensemble.model.head.orders.tolist()
    assert len(set(map(tuple, orders))) == 3
    alone = [train(x, y, model_options={"order": order}, l2=1.0) for order in orders]
    tables = [model.distribution(x).log_prob_table().exp() for model in (ensemble, *alone)]
    assert_allclose(tables[0], sum(tables[1:]) / 3, atol=5e-3)


def test_each_row_selects_its_most_confident_chain(device):
    head = randomised(heads.ChainEnsemble(2, 4, select=True)).eval().to(device)
    with torch.no_grad():
        dist = head(torch.randn(30, 2).double().to(device))
    tables = torch.stack([member.log_prob_table() for member in dist.members], 1)
    chosen = tables.amax(2).argmax(1)
    assert len(chosen.unique()) > 1
    torch.testing.assert_close(dist.log_prob_table(), tables[range(30), chosen])
    assert losses.Logistic()(dist, torch.ones(30, 4)).isfinite()
