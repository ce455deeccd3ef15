"""A linear chain at a fixed penalty, against scikit-learn's chain of logistic regressions."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

from mlchain.benchmarks.harness import Job
from mlchain.benchmarks.joint_mode import scikit_learn_chain
from mlchain.benchmarks.setup import Setup
from mlchain.data.table import Dataset
from mlchain.data.targets import binary
from mlchain.distributions import Chain
from mlchain.predictor import Predictor
from mlchain.training.defaults import make_recipe
from mlchain.training.fit import fit

TARGETS = {"yeast": None, "tmc2007-500": 2, "bibtex": 4, "delicious": 4}


def _objective(data: Dataset, weights: np.ndarray, links: np.ndarray, bias: np.ndarray) -> float:
    logits = torch.from_numpy(data.features.values @ weights.astype(float) + bias)
    log_prob = Chain(logits, torch.from_numpy(links)).log_prob(
        torch.from_numpy(binary(data.targets))
    )
    return float(np.square(weights).sum() + np.square(links).sum()) / 2 - float(log_prob.sum())


def _as_good(data: Dataset, ours: Predictor, theirs: Any) -> bool:
    """Our objective is within 0.1% of scikit-learn's, or better."""
    state = {key: tensor.numpy() for key, tensor in ours.model.head.state_dict().items()}
    found = _objective(data, state["linear.weight"], state["label_weights"], state["linear.bias"])
    features, count = state["linear.weight"].shape
    stacked = np.zeros((features + count, count))
    for label, link in enumerate(theirs.estimators_):
        stacked[: features + label, label] = link.coef_[0]
    bias = np.array([link.intercept_[0] for link in theirs.estimators_])
    return found <= 1.001 * _objective(data, stacked[:features], stacked[features:], bias)


def jobs(setup: Setup) -> Iterator[Job]:
    trainer = {"accelerator": setup.device.type}
    recipe = make_recipe(model="pcc", l2=1.0, standardize=False, trainer_options=trainer)
    for name in setup.among(*TARGETS):
        data = setup.data(name)[0]
        yield Job(
            f"fit a linear chain at l2=1, {name}",
            partial(fit, data, recipe),
            partial(_as_good, data),
            "scikit-learn's chain",
            partial(scikit_learn_chain, data),
            TARGETS[name],
        )
