"""Regressor chains: fitting and each decoder against scikit-learn, and a table of accuracy.

`python -m mlchain.benchmarks.regression` prints the table.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeCV
from sklearn.multioutput import RegressorChain
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from mlchain.benchmarks.harness import Job
from mlchain.benchmarks.setup import Setup
from mlchain.data.table import Dataset, Matrix
from mlchain.data.targets import real
from mlchain.evaluation import evaluate
from mlchain.metrics import ARRMSE
from mlchain.predictor import Predictor
from mlchain.training.defaults import make_recipe
from mlchain.training.fit import fit

SETS = ("enb", "jura", "wq", "atp1d", "scpf", "scm20d")
PEER = "scikit-learn's ridge chain"


def ridge_chain(training: Dataset) -> Pipeline:
    chain = RegressorChain(RidgeCV(np.logspace(-3, 5, 17)))
    peer = make_pipeline(SimpleImputer(), StandardScaler(), chain)
    return peer.fit(training.features.values, real(training.targets))


def arrmse(model: Predictor | Pipeline, training: Dataset, test: Dataset) -> float:
    prediction = torch.from_numpy(model.predict(test.features.values))
    metric = ARRMSE(real(training.targets).mean(0))
    return float(metric(prediction, torch.from_numpy(real(test.targets))))


def is_as_accurate(data: tuple[Dataset, Dataset], ours: Predictor, theirs: Pipeline) -> bool:
    return arrmse(ours, *data) < 1.05 * arrmse(theirs, *data)


def agrees_with_draws(predictor: Predictor, x: Matrix, query: str, ours: Any, _: Any) -> bool:
    """On the first rows, the answer is what many independent draws say it should be."""
    x, ours = x[:16], ours[:16]
    draws = predictor.sample(x, 4000, seed=1)
    if query == "joint_mode":
        dist: Any = predictor.distribution(x)
        return bool((dist.log_prob(dist.argmax()) >= dist.log_prob(dist.sample((64,)))).all())
    if query in ("median", "quantile"):
        level = 0.5 if query == "median" else 0.9
        return bool(np.abs((draws < ours[:, None]).mean(1) - level).mean() < 0.02)
    mean = ours if query == "mean" else ours.mean(1)
    return bool((np.abs(mean - draws.mean(1)) / draws.std(1)).mean() < 0.15)


def jobs(setup: Setup) -> Iterator[Job]:
    for name in setup.among("enb", "scm20d"):
        data, trainer = setup.data(name), {"accelerator": setup.device.type}
        peer = ridge_chain(data[0])
        # One component is the peer's model, and like it chooses its penalties.
        for components, l2 in ((1, None), (3, 1.0)):
            options = {"components": components}
            choices = {"model": "regressor_chain", "model_options": options, "l2": l2}
            label = f"{components}-component chain, {name}"
            yield Job(
                f"fit, {label}, {len(data[0]):,} rows",
                partial(fit, data[0], make_recipe(trainer_options=trainer, **choices)),
                partial(is_as_accurate, data),
                PEER,
                partial(ridge_chain, data[0]),
            )
            predictor = setup.predictor(name, **choices)
            for rows in setup.sizes(256, 4096):
                x = setup.inputs(name, rows)
                for query in ("mean", "median", "quantile", "joint_mode", "100 draws"):
                    draw = partial(predictor.sample, x, 100)
                    same_job = components == 1 and query == "mean"
                    yield Job(
                        f"{query}, {label}, {rows:,} rows",
                        draw if query == "100 draws" else partial(predictor.predict, x, query),
                        partial(agrees_with_draws, predictor, x, query),
                        PEER if same_job else "",
                        partial(peer.predict, x) if same_job else None,
                    )


def accuracy(setup: Setup, name: str) -> dict[str, float]:
    """The default chain's test figures on one set, beside its two baselines'."""
    chain, independent = (
        evaluate(setup.predictor(name, model=model), setup.data(name)[1])["mean"]
        for model in ("regressor_chain", "independent_regression")
    )
    return {
        "aRRMSE": chain["arrmse"],
        "ridge chain": arrmse(ridge_chain(setup.data(name)[0]), *setup.data(name)),
        "energy score": chain["energy_score"],
        "independent Gaussian": independent["energy_score"],
        "90% coverage": chain["coverage_90"],
    }


def print_accuracy() -> None:
    rows = {name: accuracy(Setup(None, torch.device("cpu")), name) for name in SETS}
    rows["mean"] = {key: sum(row[key] for row in rows.values()) / len(SETS) for key in rows["enb"]}
    print("| set |", " | ".join(rows["mean"]), "|\n" + "|---" * 6 + "|")
    for name, row in rows.items():
        print(f"| {name} |", " | ".join(f"{value:.3f}" for value in row.values()), "|")


if __name__ == "__main__":
    print_accuracy()
