from functools import cache
from itertools import count

import numpy as np
import pytest
import torch
from lightning import Callback
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

import mlchain
from mlchain import InputError, MultiLabelClassifier, MultiTargetRegressor
from mlchain.distributions import Factorized, Gaussian
from mlchain.evaluation import evaluate, suitable_decoders
from mlchain.heads import Ensemble, IndependentRegression
from mlchain.training import auto, member
from mlchain.training.defaults import make_recipe
from mlchain.training.fit import fit
from mlchain.training.mixing import EnergyScore, Likelihood, with_trend
from mlchain.training.stages import Stages
from tests.problems import dataset_of, train

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(400, 3))
REALS = np.column_stack([np.hypot(X[:, 0], X[:, 1]) - 1.2, X[:, 0] * X[:, 1]])
REALS += 0.1 * RANDOM.normal(size=(400, 2))
Y = {"labels": (REALS > 0).astype(float), "reals": REALS}
TWO = {
    "labels": {"line": {"model": "pcc"}, "curve": {"model": "pcc", "encoder": "kernel"}},
    "reals": {"line": {"model": "gaussian"}, "curve": {"model": "gaussian_process"}},
}
both_tasks = pytest.mark.parametrize("task", Y)


@cache
def trained(task):
    return train(X[:150], Y[task][:150], model="auto")


def small(x, y, stages=None, options=None, **choices):
    return train(x, y, stages, model="auto", model_options=TWO | (options or {}), l2=1, **choices)


@both_tasks
def test_it_finds_the_task_and_beats_its_linear_member(task):
    predictor, test = trained(task), dataset_of(X[150:], Y[task][150:])
    weights = {name: own["weight"] for name, own in predictor.chosen["members"].items()}
    linear = train(X[:150], Y[task][:150], model="pcc" if task == "labels" else "gaussian")
    metric = "hamming_loss" if task == "labels" else "arrmse"
    ours, theirs = (evaluate(p, test)[p.decoder["name"]][metric] for p in (predictor, linear))
    assert predictor.task.name == task
    assert sum(weights.values()) == pytest.approx(1, abs=0.01)
    assert weights["linear_chain"] == 0
    members = predictor.chosen["members"].values()
    used = [own for own in members if own["weight"] or own.get("far_weight")]
    assert len(predictor.model.head.members) == len(used)
    assert ours < 0.4 * theirs


@both_tasks
def test_it_predicts_the_same_saved_sparse_alone_or_on_a_gpu(task, tmp_path, device):
    predictor = trained(task)
    mlchain.save(predictor, tmp_path / "model")
    loaded = mlchain.load(tmp_path / "model", device)
    assert loaded.chosen == predictor.chosen
    for decoder in suitable_decoders(predictor, dataset_of(X, Y[task])):
        for given in (None, np.where(np.eye(9, 2), Y[task][:9], np.nan)):
            expected = predictor.predict(X[:9], decoder, given)
            for rows in (slice(9), slice(1, 2), slice(0)):
                known = None if given is None else given[rows]
                found = loaded.predict(csr_array(X)[rows], decoder, known)
                assert_allclose(found, expected[rows], atol=2e-3)


def test_likelihood_weights_recover_a_known_mixture():
    torch.manual_seed(0)
    dists = [Factorized(torch.full((4000, 6), logit)) for logit in (-2.0, 2.0, 0.0)]
    y = torch.cat([dists[0].sample()[:3000], dists[1].sample()[:1000]])
    rule = Likelihood(empty=1)
    records = [rule.record(dist, y, place) for place, dist in enumerate(dists)]
    weights, _, loss = rule.weigh(records, torch.ones(4000).double() / 4000)
    mixed = sum(w * dist.log_prob(y).exp() for w, dist in zip(weights, dists, strict=True))
    assert_allclose(weights, [0.75, 0.25, 0], atol=0.01)
    assert loss == pytest.approx(-float(mixed.log().mean()), abs=1e-4)


def test_energy_weights_recover_a_known_mixture():
    torch.manual_seed(0)
    dists = [Gaussian(torch.full((1000, 2), mean), torch.ones(2)) for mean in (-2.0, 2.0, 6.0)]
    y = torch.cat([dists[0].sample()[:750], dists[1].sample()[:250]])
    records = [EnergyScore().record(dist, y, place) for place, dist in enumerate(dists)]
    weights = EnergyScore().weigh(records, torch.ones(1000).double() / 1000)[0]
    assert_allclose(weights, [0.75, 0.25, 0], atol=0.02)


def test_one_outlying_row_does_not_decide_the_energy_weights():
    errors = torch.tensor([0.5, 0.6])[:, None].repeat(1, 200)
    errors[:, 0] = torch.tensor([30.0, 20.0])  # with this row the second is the better throughout
    records = [own[:, None, None].expand(-1, 33, 1) for own in errors]
    weights = EnergyScore().weigh(records, torch.ones(200).double() / 200)[0]
    assert 0.4 < weights[0] < 0.8  # about three in five resamples lack the row


@pytest.mark.parametrize(("size", "least", "most"), [(0.02, 0.45, 0.6), (3.0, 0.9, 1.0)])
def test_far_weights_even_out_members_whose_errors_are_small(size, least, most):
    errors = size * torch.randn(2, 500, 1, 2, generator=torch.Generator().manual_seed(0))
    records = [own.expand(-1, 33, -1) for own in (errors[0], errors[0] * 2 + errors[1] / 10)]
    share = torch.ones(500).double() / 500
    assert EnergyScore().weigh(records, share)[0][0] > 0.9
    assert least < EnergyScore().far_weights(records, share)[0] <= most


@pytest.mark.parametrize("sparse", [False, True])
def test_weights_turn_into_far_ones_as_a_feature_leaves_its_range(sparse):
    members = [IndependentRegression(2, 1) for _ in range(2)]
    for member_, mean in zip(members, (0.0, 1.0), strict=True):
        member_.initialise(torch.full((1, 1), mean))
    bounds = torch.tensor([[-10.0, 3], [10, 3]])
    head = Ensemble(2, members, [1.0, 0.0], far_weights=[0.2, 0.8], bounds=bounds)
    x = torch.tensor([[0, 3], [10, 3], [0, 99], [11, 3], [-12, 3], [1e9, 3]])
    dist = head(x.to_sparse() if sparse else x)
    assert_allclose(dist.mean()[:, 0], [0, 0, 0, 0.4, 0.8, 0.8], atol=1e-6)
    assert dist.log_prob(dist.argmax()).isfinite().all()


def test_far_weights_leave_a_trend_to_the_member_that_follows_it():
    rows = np.column_stack([np.arange(160.0), X[:160, 0]])
    y = 0.5 * rows[:, :1] + rows[:, 1:] + X[:160, 1:2]
    predictor = small(rows[:120], y[:120], time_ordered=True)
    assert np.abs(predictor.predict(rows[120:]) - y[120:]).mean() < 1.2

    near, local = torch.tensor([0.6, 0.4, 0]), torch.tensor([False, True, True])
    assert_allclose(with_trend(torch.tensor([0.2, 0.4, 0.4]), near, local), [0.6, 0.2, 0.2])
    assert_allclose(with_trend(torch.tensor([0.8, 0.1, 0.1]), near, local), [0.8, 0.1, 0.1])


def test_past_the_training_range_the_intervals_widen():
    predictor, beyond = trained("reals"), X[:50] + np.array([8, 0, 0])
    widths = [np.subtract(*predictor.predict_interval(x, 0.9)[::-1]) for x in (X[:50], beyond)]
    assert widths[1].mean() > 1.5 * widths[0].mean()


def test_the_empty_set_is_rare_only_if_every_row_shows_a_label():
    y = Y["labels"].copy()
    y[~y.any(1), 0] = 1
    assert small(X[:100], y[:100]).distribution(X).log_prob(torch.zeros(2)).exp().mean() < 0.01
    y[~Y["labels"].any(1), 0] = np.nan
    assert small(X[:100], y[:100]).model.head.empty == 1


@both_tasks
def test_gaps_constants_and_row_weights(task):
    y = np.where(RANDOM.random((40, 2)) < 0.3, np.nan, Y[task][:40])
    y = np.column_stack([y, np.r_[1, np.full(39, np.nan)]])
    kind = MultiLabelClassifier if task == "labels" else MultiTargetRegressor
    model = kind("auto", l2=1).fit(X[:40], y, sample_weight=np.arange(40) % 3 + 1)
    assert np.isfinite(model.predict(X)).all()
    assert_array_equal(model.predict(X)[:, 2], 1)


def test_the_estimators_class_decides_the_task():
    model = MultiTargetRegressor("auto", model_options=TWO).fit(X[:60], Y["labels"][:60])
    assert model.predictor_.task.name == "reals"
    with pytest.raises(InputError, match="is not a label"):
        MultiLabelClassifier("auto").fit(X, REALS)


def test_a_time_limit_keeps_the_best_so_far(monkeypatch):
    class Clock:  # a second passes at each look
        monotonic = count().__next__

    monkeypatch.setattr(auto, "time", Clock)
    monkeypatch.setattr(member, "time", Clock)
    start = Clock.monotonic()
    whole = small(X[:100], Y["labels"][:100])
    needed, tried = Clock.monotonic() - start, []
    for limit in (0, 0.7 * needed, 2 * needed):
        start = Clock.monotonic()
        found = small(X[:100], Y["labels"][:100], options={"time_limit": limit})
        assert Clock.monotonic() - start < limit + 12
        assert np.isfinite(found.predict_proba(X)).all()
        tried.append(sorted(found.chosen["members"]))
    assert tried == [["line"], ["line"], ["curve", "line"]]
    assert_array_equal(found.predict_proba(X), whole.predict_proba(X))


def test_a_resumed_run_repeats_no_finished_fit(tmp_path):
    class Fits(Callback):
        def __init__(self, most):
            self.count, self.most = 0, most

        def on_fit_start(self, *_):
            self.count += 1
            if self.count > self.most:
                raise ConnectionError

    def run(fits, folder):
        trainer = {"accelerator": "cpu", "callbacks": [fits]}
        recipe = make_recipe(model="auto", model_options=TWO, trainer_options=trainer)
        return fit(dataset_of(X[:100], Y["labels"][:100]), recipe, Stages(folder))

    expected = run(every := Fits(999), None)
    with pytest.raises(ConnectionError):
        run(Fits(every.count - 4), tmp_path)
    resumed = run(rest := Fits(999), tmp_path)
    assert rest.count == 4
    assert_array_equal(resumed.predict_proba(X), expected.predict_proba(X))


def test_a_member_is_tried_where_its_ranges_hold():
    plan = TWO["labels"] | {"gone": None, "big": {"model": "br", "when": {"rows": [61, np.inf]}}}
    found = small(X[:60], Y["labels"][:60], options={"labels": plan}, time_ordered=True)
    assert set(found.chosen["members"]) == {"line", "curve"}


def test_work_and_gap_patterns_are_counted():
    y = np.tile(REALS[:60], 2)
    y[:5, :2] = y[3, 2] = np.nan
    ranges = {"right": [3, 3], "wrong": [0, 2]}
    sizes = {"work": [720, 720], "scales": [9, 9]}
    plan = {
        name: {"model": "gaussian", "when": {"gap_patterns": limits, **sizes}}
        for name, limits in ranges.items()
    }
    assert set(small(X[:60], y, options={"reals": plan}).chosen["members"]) == {"right"}


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"encoder": "mlp"}, "chooses the encoder"),
        ({"loss": "focal"}, "loss=logistic"),
        ({"decoder": "mean"}, "mean"),
        ({"options": {"time_limit": "1h"}}, "time_limit"),
        ({"options": {"task": "real"}}, "Did you mean reals"),
        ({"options": {"time_limt": 5}}, "Did you mean model.time_limit"),
        ({"options": {"labels": {"a": "br"}}}, "model: br"),
        ({"options": {"labels": {"a": {"model": "gaussian"}}}}, "single model of labels"),
        ({"options": {"labels": {"a": {"model": "efp"}}}}, "cannot be a member"),
        ({"options": {"labels": {"a": {"model": "searn"}}}}, "cannot be a member"),
        ({"options": {"labels": {"a": {"when": {"row": [0, 9]}}}}}, "Did you mean rows"),
        ({"options": {"labels": {"a": {"when": {"rows": 9}}}}}, "ranges"),
        ({"options": {"labels": {"a": {"when": {"rows": [0, 9]}}}}}, "No member"),
        ({"options": {"labels": ["br", "pcc"]}}, "members by name"),
        ({"options": {"labels": {"a": {"when": [0, 9]}}}}, "ranges"),
    ],
)
def test_refusals(choices, message):
    with pytest.raises(InputError, match=message):
        small(X[:60], Y["labels"][:60], **choices)


def test_a_stray_value_among_labels_does_not_make_a_regression():
    y = Y["labels"].copy()
    y[5, 1] = 11
    with pytest.raises(InputError, match=r"model\.task=reals"):
        small(X, y)
