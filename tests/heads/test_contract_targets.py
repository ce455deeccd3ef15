"""What every head for real or multi-class targets must do. Each such config is a case."""

import itertools
from functools import cache

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

import mlchain
from mlchain import heads
from mlchain.config_folder import CONFIGS
from mlchain.evaluation import evaluate, suitable_decoders
from mlchain.training.defaults import make_recipe
from tests.problems import dataset_of, train

HEAD_OF = {
    path.stem: getattr(heads, make_recipe(model=path.stem).model.type)
    for path in sorted(CONFIGS.glob("model/*.yaml"))
}
REAL, CLASS = ([n for n in HEAD_OF if HEAD_OF[n].task == task] for task in ("reals", "classes"))
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(300, 4))
SCORES = X @ RANDOM.normal(size=(4, 3)) + RANDOM.normal(size=(300, 1)) * 0.5
SCORES += RANDOM.normal(size=(300, 3)) * 0.2
UNITS, OFFSETS = np.array([1, 1000, 0.01]), np.array([300_000, 0, -5])
Y = {"reals": SCORES * UNITS + OFFSETS, "classes": np.digitize(SCORES, [-0.7, 0.7]) * 10}
FIXED = {"components": 2, "prototypes": 32, "min_samples_leaf": 2}

every_model = pytest.mark.parametrize("name", REAL + CLASS)
every_real_model = pytest.mark.parametrize("name", REAL)


def quick(name, x, y):
    arguments = make_recipe(model=name).model.arguments
    options = {key: FIXED[key] for key, value in arguments.items() if value == "auto"}
    options |= {"trees": 20} if arguments.get("trees", 0) > 20 else {}
    return train(x, y, model=name, model_options=options, l2=0.3, max_epochs=8)


@cache
def trained(name):
    return quick(name, X[:200], Y[HEAD_OF[name].task][:200])


def test_no_head_is_left_out():
    assert {"regressor_chain", "multiclass_chain"} <= {*REAL, *CLASS}
    assert {*REAL, *CLASS} == {name for name, head in HEAD_OF.items() if head.task != "labels"}


@every_real_model
def test_it_learns_in_the_users_units(name):
    predictor, y = trained(name), Y["reals"]
    prediction = predictor.predict(X[200:])
    scores = evaluate(predictor, dataset_of(X[200:], y[200:]))["mean"]
    errors, baseline = (((p - y[200:]) ** 2).mean(0) ** 0.5 for p in (prediction, y[:200].mean(0)))
    assert predictor.decoder["name"] == "mean"
    assert prediction.dtype == np.float64
    assert scores["arrmse"] == pytest.approx((errors / baseline).mean())
    assert scores["rmse"] == pytest.approx(errors.mean())
    assert scores["arrmse"] < (0.8 if name == "regression_tree" else 0.65)
    if predictor.model.calibrated:
        assert 0.8 < scores["coverage_90"] < 0.99


@pytest.mark.parametrize("name", [name for name in REAL if name != "classic_regressor_chain"])
def test_its_density_quantiles_and_draws_agree(name):
    dist = trained(name).distribution(X[:3])
    grid = torch.linspace(-7, 7, 2801)
    y = torch.full((len(grid), 3, 3), torch.nan)
    y[..., 0] = grid[:, None]
    mass = dist.log_prob(y).exp() * 0.005
    assert_allclose(mass.sum(0), 1, atol=1e-3)
    assert_allclose(dist.mean()[:, 0], grid @ mass, atol=0.01)
    torch.manual_seed(0)
    draws = dist.sample((4000,))
    assert_allclose(draws.mean(0), dist.mean(), atol=0.05)
    assert_allclose((draws < dist.quantiles([0.8])[:, 0]).float().mean(0), 0.8, atol=0.04)
    assert (dist.log_prob(dist.argmax()) >= dist.log_prob(draws).amax(0) - 1e-3).all()


@pytest.mark.parametrize("name", CLASS)
def test_its_class_probabilities_are_coherent(name):
    predictor = trained(name)
    dist = predictor.distribution(X[:5])
    outcomes = torch.tensor(list(itertools.product(range(3), repeat=3)))
    table = dist.log_prob(outcomes[:, None]).exp()
    assert_allclose(table.sum(0), 1, atol=1e-5)
    marginals = torch.einsum("sb,slc->blc", table, torch.eye(3)[outcomes])
    assert_allclose(predictor.predict_proba(X[:5]), marginals, atol=1e-5)
    assert_array_equal(predictor.predict(X[:5]), outcomes[table.argmax(0)] * 10)
    scores = evaluate(predictor, dataset_of(X[200:], Y["classes"][200:]))
    wrong = predictor.predict(X[200:], "marginal_mode") != Y["classes"][200:]
    assert scores["marginal_mode"]["hamming_loss"] == pytest.approx(wrong.mean())
    assert wrong.mean() < 0.35


@every_model
def test_it_predicts_the_same_saved_sparse_alone_or_on_a_gpu(name, tmp_path, device):
    predictor, y = trained(name), Y[HEAD_OF[name].task]
    mlchain.save(predictor, tmp_path / "model")
    loaded = mlchain.load(tmp_path / "model", device)
    given = np.where(np.eye(9, 3, dtype=bool), y[:9], np.nan)
    cases = [None, given] if predictor.model.calibrated else [None]
    for decoder, known in itertools.product(suitable_decoders(predictor, dataset_of(X, y)), cases):
        expected = predictor.predict(X[:9], decoder, known)
        assert expected.shape == (9, 3)
        for x, rows in ((X, slice(9)), (csr_array(X), slice(9)), (X, slice(1, 2)), (X, slice(0))):
            found = loaded.predict(x[rows], decoder, None if known is None else known[rows])
            assert_allclose((found - expected[rows]) / y.std(0), 0, atol=2e-3)
            assert found.shape == expected[rows].shape
    if predictor.model.calibrated:
        assert_array_equal(expected[:3].diagonal(), given[:3].diagonal())
        assert loaded.sample(X[:0], 5).shape == (0, 5, 3)
        assert_array_equal(loaded.sample(X[:9], 5, given)[1, :, 1], y[1, 1])


@every_model
def test_constants_counts_heavy_tails_and_gaps(name):
    random, real = np.random.default_rng(1), name in REAL
    tails = random.standard_cauchy(80) ** 3 if real else random.integers(5, size=80)
    y = np.column_stack([np.full(80, 0.1 if real else 7), random.poisson(0.5, 80), tails])
    y = np.where(random.random(y.shape) < 0.2, np.nan, y)
    predictor = quick(name, X[:80], y)
    for decoder in suitable_decoders(predictor, dataset_of(X[:80], y)):
        prediction = predictor.predict(X[:80], decoder)
        assert np.isfinite(prediction).all()
        assert_array_equal(prediction[:, 0], np.nanmax(y[:, 0]))
    scores = evaluate(predictor, dataset_of(X[:80], y))[predictor.decoder["name"]]
    assert np.isfinite(list(scores.values())).all()


@every_model
def test_one_target_and_more_targets_than_rows(name):
    y = Y[HEAD_OF[name].task]
    assert quick(name, X[:40], y[:40, :1]).predict(X).shape == (300, 1)
    wide = y[:40].reshape(8, 15)
    assert np.isfinite(quick(name, X[:8], wide).predict(X[:2], "argmax")).all()


@every_model
def test_it_works_inside_a_users_network(name, device):
    predictor = trained(name)
    x = torch.tensor(X, dtype=torch.float32, device=device)
    y = predictor.task.encode(dataset_of(X, Y[predictor.task.name]).targets).to(device)[:200]
    y[0, 0] = y[1, 2] = torch.nan
    head = HEAD_OF[name](4, **predictor.model.parts["head"].arguments).to(device)
    backbone = torch.nn.Linear(4, 4).to(device)
    with torch.inference_mode(), torch.autocast(device.type, torch.bfloat16):
        assert head.eval()(backbone(x)).argmax().device.type == device.type
    if not any(parameter.requires_grad for parameter in head.parameters()):
        return
    with torch.autocast(device.type, torch.bfloat16):
        loss = make_recipe(model=name).make_loss()(head.train()(backbone(x[:200])), y)
    loss.backward()
    assert loss.dtype == torch.float32
    assert backbone.weight.grad.isfinite().all()
    assert backbone.weight.grad.abs().sum() > 0
