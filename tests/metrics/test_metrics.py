import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk
from torchmetrics import MetricCollection

from mlchain import distributions, metrics
from mlchain.errors import InputError

NAN = float("nan")
NAMES = [*metrics.set_metrics(), *metrics.score_metrics(), "log_loss"]


def build(name):
    return {**metrics.set_metrics(), **metrics.score_metrics(), "log_loss": metrics.LogLoss()}[name]


def sample(name, rows=30, labels=5, seed=0):
    generator = torch.Generator().manual_seed(seed)
    scores, noise = torch.rand(2, rows, labels, generator=generator, dtype=torch.float64)
    return (scores > 0.7 if name in metrics.set_metrics() else scores), (noise < scores**2).float()


def value(metric, preds, target):
    metric.update(torch.as_tensor(preds), torch.as_tensor(target))
    return metric.compute().item()


@given(st.integers(1, 20), st.sampled_from([2, 5, 40]), st.integers(0, 999))
def test_agrees_with_scikit_learn(rows, labels, seed):
    scores, y = sample("scores", rows, labels, seed)
    h, tied, mixed = scores > 0.7, scores.round(decimals=1), y.any(1) & ~y.all(1)

    def f(average):
        return sk.fbeta_score(y, h, beta=2, average=average, zero_division=1)

    cases = [
        (metrics.HammingLoss(), h, sk.hamming_loss(y, h)),
        (metrics.SubsetZeroOneLoss(), h, sk.zero_one_loss(y, h)),
        (metrics.ExampleFBeta(2), h, f("samples")),
        (metrics.MicroFBeta(2), h, f("micro")),
        (metrics.MacroFBeta(2), h, f("macro")),
        (metrics.Jaccard(), h, sk.jaccard_score(y, h, average="samples", zero_division=1)),
        (metrics.AveragePrecision(), tied, sk.label_ranking_average_precision_score(y, tied)),
        (metrics.LogLoss(), scores, labels * sk.log_loss(y.ravel(), scores.ravel(), labels=[0, 1])),
    ]
    if mixed.any():
        area = sk.roc_auc_score(y[mixed], tied[mixed], average="samples")
        cases.append((metrics.RankLoss(), tied, 1 - area))
    for metric, preds, expected in cases:
        assert value(metric, preds, y) == pytest.approx(expected, abs=1e-10), metric


@pytest.mark.parametrize("name", NAMES)
def test_batching_and_device_do_not_matter(name, device):
    preds, target = sample(name, rows=70, labels=2000)  # more than one block of rows
    target[::3, ::2] = NAN
    metric = build(name).to(device)
    for part in zip(preds.split([0, 1, 1, 68]), target.split([0, 1, 1, 68]), strict=True):
        metric(*(tensor.to(device) for tensor in part))
    assert metric.compute().dtype == torch.float64
    assert metric.compute().item() == pytest.approx(value(build(name), preds, target), rel=1e-12)
    assert sum(state.numel() for state in metric.metric_state.values()) <= 4 * 2000


@pytest.mark.parametrize("name", NAMES)
def test_unobserved_rows_and_labels_are_left_out(name):
    preds, target = sample(name)
    expected = value(build(name), preds[4:, 1:], target[4:, 1:])
    target[:4], target[:, 0] = NAN, NAN
    assert value(build(name), preds, target) == pytest.approx(expected, rel=1e-12)
    assert math.isnan(value(build(name), preds[:4], target[:4]))


@pytest.mark.parametrize(
    ("name", "preds", "target", "expected"),
    [
        ("rank_loss", [[0.5, 0.5]], [[1, 0]], 0.5),
        ("rank_loss", [[0.5, 0.5]], [[0, 1]], 0.5),
        ("rank_loss", [[0.1, 0.9, 0.5]], [[1, 0, NAN]], 1),
        ("rank_loss", [[0.1, 0.9], [0.1, 0.9]], [[1, 0], [1, 1]], 1),
        ("rank_loss", [[50.0, 40.0]], [[1, 0]], 0),  # a sigmoid would make these tie
        ("average_precision", [[math.inf, math.inf, 0]], [[1, 0, NAN]], 0.5),
        ("example_f1", [[0, 0], [1, 0]], [[0, 0], [1, 0]], 1),
        ("macro_f1", [[0, 0], [1, 0]], [[0, 0], [1, 0]], 1),
        ("micro_f1", [[1, 1], [0, 1]], [[1, NAN], [1, 1]], 0.8),
        ("hamming_loss", [[0, 1], [1, 1]], [[1, NAN], [1, 1]], 1 / 3),
        ("log_loss", [[1.0, 0.0]], [[1, 0]], 0),
        ("log_loss", [[0.0, 0.0]], [[1, 0]], math.inf),
    ],
)
def test_small_cases(name, preds, target, expected):
    assert value(build(name), preds, target) == pytest.approx(expected)


def test_a_users_own_loss_and_rank_weight():
    truth, prediction = torch.tensor([[1, NAN], [3, 4]]), torch.tensor([[2, 9], [3, 6]])
    for column, expected in enumerate([0.5, 2]):
        absolute = metrics.TaskLossMetric(lambda y, h: (y - h).abs().nanmean(-1))
        assert value(absolute, prediction[:, [column]], truth[:, [column]]) == expected
    with pytest.raises(InputError, match="must leave out"):
        value(metrics.TaskLossMetric(lambda y, h: (y - h).sum(-1)), prediction, truth)
    with pytest.raises(InputError, match="one value a row"):
        value(metrics.TaskLossMetric(lambda y, h: y - h), prediction, truth)
    per_positive = metrics.RankLoss(lambda positives, negatives: 1 / positives)
    assert value(per_positive, [[0, 1, 2], [0, 1, 2]], [[1, 0, 0], [0, 0, 0]]) == 2


def test_log_loss_of_a_joint_distribution():
    sets = torch.tensor([[0.0, 0], [1, 0], [1, 1]])
    joint = distributions.Powerset(torch.tensor([[0.4, 0.28, 0.32]] * 3).log(), sets)
    metric = metrics.LogLoss()
    metric.update(joint, torch.tensor([[1, NAN], [NAN, 0], [NAN, NAN]]))
    assert metric.compute().item() == pytest.approx(-math.log(0.6 * 0.68) / 2)


def test_a_collection_does_not_merge_metrics_after_a_perfect_batch():
    def fresh():
        return metrics.set_metrics() | {"f2": metrics.ExampleFBeta(2)}

    preds, target = sample("jaccard")
    preds[0] = target[0]
    collection = MetricCollection(fresh())
    collection.update(preds[:1], target[:1])
    collection.update(preds[1:], target[1:])
    expected = {name: value(metric, preds, target) for name, metric in fresh().items()}
    assert {name: v.item() for name, v in collection.compute().items()} == pytest.approx(expected)


@pytest.mark.parametrize("name", NAMES)
def test_bad_input_is_refused_and_changes_nothing(name):
    preds, target = sample(name)
    metric = build(name)
    expected = value(metric, preds, target)
    cases = [
        (preds[:, :1], target, "shape"),
        (preds[0], target[0], "shape"),
        (preds, target * 2, "Targets must be 0, 1 or NaN .*not 2"),
        (preds, -target.long(), "not -1"),
        (preds, target + math.inf, "not inf"),
        (preds * NAN, target, "nan|NaN"),
    ]
    if name in metrics.set_metrics():
        cases.append((preds * 0.9, target, "not scores such as 0.9"))
    if name in ("micro_f1", "macro_f1"):
        cases.append((preds[:, :1], target[:, :1], "Earlier batches had 5 labels"))
    if name == "log_loss":
        cases.append((preds - 1, target, "Apply a sigmoid"))
    for bad_preds, bad_target, message in cases:
        with pytest.raises(InputError, match=message):
            metric.update(bad_preds, bad_target)
    assert metric.compute().item() == expected
