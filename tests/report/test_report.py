import base64
import itertools
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit

from mlchain.distributions import Chain
from mlchain.evaluation import evaluate_rows, suitable_decoders
from mlchain.readout import decode_all
from mlchain.report import benefit, write_report
from tests.problems import dataset_of, labels_problem, train


def shared_noise(strength, seed=0, rows=600, real=False):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 2))
    scores = x @ [[1, 0.5, -0.5], [0.5, 1, 0.5]] + strength * rng.normal(size=(rows, 1))
    if real:
        return x, scores + rng.normal(size=scores.shape)
    return x, (rng.random(scores.shape) < expit(scores)).astype(float)


def page_of(tmp_path, x, y, **choices):
    predictor = train(x, y, l2=1.0, **choices)
    write_report(tmp_path / "page.html", predictor, evaluate_rows(predictor, dataset_of(x, y)))
    return (tmp_path / "page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("model", ["pcc", "gaussian"])
def test_the_answer_follows_the_data(model):
    real = model == "gaussian"
    dependent, plain = (
        train(*shared_noise(strength, real=real), model=model, l2=1.0) for strength in (3, 0)
    )

    def answer(predictor, strength, rows=600):
        test = dataset_of(*shared_noise(strength, 1, rows, real))
        return benefit.answer(benefit.contrasts(evaluate_rows(predictor, test)))

    assert answer(dependent, 3, 2000).startswith("Yes.")
    assert answer(plain, 0).startswith(("Not measurably.", "No,"))
    assert "no telling" in answer(dependent, 3, 10)
    x, y = shared_noise(3, 1, real=real)
    y[:, 0] = shared_noise(3, 2, real=real)[1][:, 0]  # the first target now goes its own way
    found = benefit.contrasts(evaluate_rows(dependent, dataset_of(x, y)))
    assert found[0].difference.verdict() == "worse"


def test_the_contrast_agrees_with_enumeration_when_labels_are_missing():
    x, y = shared_noise(2, rows=200)
    predictor = train(x, y, l2=1.0)
    y[::4, 1] = y[7] = np.nan
    sets = np.array([*itertools.product([0, 1], repeat=3)])
    p = predictor.distribution(x).log_prob_table().double().exp().numpy()
    fits = (sets == y[:, None]) | np.isnan(y[:, None])
    joint, alone = (p * fits.all(2)).sum(1), (p[..., None] * fits).sum(1).prod(1)
    wrong = (abs(sets[p.argmax(1)] - y) == 1).any(1), (abs((p @ sets > 0.5) - y) == 1).any(1)
    log_loss, subset = benefit.contrasts(evaluate_rows(predictor, dataset_of(x, y)))
    expected = [-np.log(joint).sum() / 199, -np.log(alone).sum() / 199]
    assert log_loss[2:5] == pytest.approx([199, *expected], 1e-5)
    assert subset[2:5] == pytest.approx([199, wrong[0].sum() / 199, wrong[1].sum() / 199])


@pytest.mark.parametrize("model", ["pcc", "ecc", "memm", "cbm", "lp", "br"])
def test_shared_work_gives_each_decoders_own_output(model, device):
    x, y = labels_problem(rows=60, labels=14)
    predictor = train(x, y, model=model, l2=1.0, max_epochs=2).to(device)
    dist, chosen = predictor.distribution(x), suitable_decoders(predictor, dataset_of(x, y))
    outputs = decode_all(dist, chosen, marginals=True)
    torch.testing.assert_close(outputs["marginals"], dist.marginals())
    for decoder in chosen:
        torch.testing.assert_close(outputs[decoder.name], decoder(dist))


def test_a_chain_is_sampled_once_for_the_scores_and_the_report(tmp_path, monkeypatch):
    sampled, estimate = [], Chain._estimate
    monkeypatch.setattr(Chain, "_estimate", lambda d, s: sampled.append(len(d)) or estimate(d, s))
    page_of(tmp_path, *labels_problem(rows=60, labels=14))
    assert sum(sampled) == 60


@pytest.mark.parametrize(
    ("choices", "answer", "calibrated"),
    [
        ({"model": "br"}, "as independent", True),
        ({"model": "efp"}, "no joint probabilities", True),
        ({"model": "filter_tree"}, "no joint probabilities", False),
        ({"model": "br", "loss": "pairwise_rank"}, "no joint probabilities", False),
        ({"model": "multiclass_chain"}, "dependence removed", True),
        ({"model": "multiclass_independent"}, "as independent", True),
        ({"model": "regressor_chain"}, "dependence removed", True),
        ({"model": "independent_regression"}, "as independent", True),
        ({"model": "classic_regressor_chain"}, "no joint probabilities", False),
    ],
)
def test_each_kind_of_model_gets_the_sections_that_apply(tmp_path, choices, answer, calibrated):
    page = page_of(tmp_path, *labels_problem(rows=60), max_epochs=2, **choices)
    assert answer in page
    assert ("<h2>Calibration" in page) == calibrated
    assert all(title in page for title in ("Decoders by", "Marginal and", "<h2>Each", "Worst rows"))


@pytest.mark.filterwarnings("error")
def test_names_stay_text_and_the_page_needs_nothing_else(tmp_path):
    names = ["<script>a</script>", r"$\nope$ & $", '"><img src=x>', "猫\x07"]
    x, y = labels_problem()
    page = page_of(tmp_path, x, pd.DataFrame(y, columns=names))
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed(page)
    assert set(names) <= set(texts)
    assert not {"script", "link", "a", "iframe"} & {tag for tag, _ in tags}
    sources = [attributes["src"] for _, attributes in tags if "src" in attributes]
    assert all(source.startswith("data:image/svg+xml;base64,") for source in sources)
    for source in sources[:2]:
        drawn = ElementTree.fromstring(base64.b64decode(source.split(",")[1])).itertext()
        assert {*names[:3], "猫 "} <= set(drawn)


def test_the_worst_row_is_the_mislabelled_one(tmp_path):
    x = np.linspace(-3, 3, 100)[:, None]
    y = np.hstack([x > 0, x > 1]).astype(float)
    y[2] = 1
    page = page_of(tmp_path, x, pd.DataFrame(y, columns=["a", "b"]))
    cells = re.findall(r"<td[^>]*>(.*?)</td>", page.split("Worst rows")[1])
    assert [cells[0], *cells[2:4]] == ["3", "a; b", ""]
    assert re.findall(r"<td[^>]*>(.*?)</td>", page.split("Each label")[1])[:2] == ["a", "51"]


def test_many_real_rows_are_thinned_and_draws_leave_the_generator_alone(monkeypatch, device):
    monkeypatch.setattr("mlchain.readout._DRAWN_CELLS", 900)
    x, y = shared_noise(3, real=True)
    predictor = train(x, y, model="gaussian", l2=1.0).to(device)
    y[0, 1:] = np.nan
    state = torch.get_rng_state()
    result = evaluate_rows(predictor, dataset_of(x, y))
    assert torch.get_rng_state().equal(state)
    assert [contrast.rows for contrast in benefit.contrasts(result)] == [299, 299]
    assert (abs(result.kept["levels"] - 0.5) < 0.4).sum() / 898 == pytest.approx(0.8, abs=0.05)


def test_rounding_is_no_evidence(tmp_path):
    x, y = labels_problem(rows=60)
    assert "Not measurably." in page_of(tmp_path, x, 0 * y)


def test_the_members_of_a_mixture_are_listed(tmp_path):
    predictor = train(*labels_problem(), l2=1.0)
    predictor.chosen = {"members": {"forest": {"weight": 1 / 3}}}
    write_report(tmp_path / "page.html", predictor, None)
    assert "<td>forest</td><td>weight=0.3333</td>" in (tmp_path / "page.html").read_text()
