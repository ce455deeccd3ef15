"""The joint mode with known labels and with rules against the plain one, and tuned thresholds."""

from collections.abc import Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch

from mlchain import decoders
from mlchain.benchmarks.harness import Job
from mlchain.benchmarks.setup import Setup
from mlchain.data.table import Matrix
from mlchain.data.targets import binary
from mlchain.distributions import Factorized
from mlchain.losses.task import FBeta
from mlchain.predictor import Predictor
from mlchain.training.defaults import make_recipe
from mlchain.training.fit import fit


def is_best(free: Predictor, x: Matrix, ours: np.ndarray, rival: np.ndarray) -> bool:
    """No row of `rival`, which must be allowed too, is likelier."""
    dist: Any = free.distribution(x)
    found, other = (dist.log_prob(torch.from_numpy(y)) for y in (ours, rival))
    return bool((found >= other - 1e-3).all())


def _modes(setup: Setup, name: str, rows: int) -> Iterator[Job]:
    free, x = setup.predictor(name, model="pcc"), setup.inputs(name, rows)
    truth = binary(setup.data(name)[1].targets)
    truth = truth[np.arange(rows) % len(truth)]
    shown = np.random.default_rng(0).random(truth.shape).argsort(1) < truth.shape[1] // 2
    plain = ("the plain joint mode", partial(free.predict, x, "joint_mode"))

    def holds_the_known(ours: np.ndarray, mode: np.ndarray) -> bool:
        repaired = np.where(shown, truth, mode)
        return bool((ours == truth)[shown].all()) and is_best(free, x, ours, repaired)

    given = partial(free.predict, x, "joint_mode", np.where(shown, truth, np.nan))
    yield Job(
        f"half the labels known, {name}, {rows:,} rows", given, holds_the_known, *plain, 1 / 5
    )

    def has_enough(count: int, ours: np.ndarray, mode: np.ndarray) -> bool:
        rival = np.where(mode.sum(1, keepdims=True) >= count, mode, ours)
        return bool((ours.sum(1) >= count).all()) and is_best(free, x, ours, rival)

    for count, target in (1, 1 / 2), (3, None):
        ruled = partial(free.with_rules(at_least=count).predict, x, "joint_mode")
        title = f"at least {count} of the labels, {name}, {rows:,} rows"
        yield Job(title, ruled, partial(has_enough, count), *plain, target)


def _thresholds(setup: Setup, name: str) -> Job:
    """Both sides get one model's probabilities, and the labels of a fifth of the training rows."""
    training, test = setup.data(name)
    held = np.random.default_rng(0).permutation(len(training)) < len(training) // 5
    predictor, tuning = fit(training.take(~held), make_recipe(model="br")), training.take(held)
    p_held, p_test = (predictor.predict_proba(d.features).astype(float) for d in (tuning, test))
    y_held, y_test = (binary(d.targets).astype(float) for d in (tuning, test))

    def ours() -> Any:
        old, new = (Factorized(torch.from_numpy(p).logit()) for p in (p_held, p_test))
        return decoders.Thresholds().fit(old, torch.from_numpy(y_held))(new)

    def frank_wolfe() -> Any:
        metric = import_module("xcolumns.metrics").macro_f1_score_on_conf_matrix
        find = import_module("xcolumns.frank_wolfe").find_classifier_using_fw
        return find(y_held, p_held, metric, 0, seed=0).predict(p_test, seed=0)

    def macro_f1(prediction: Any) -> float:
        return 1 - float(FBeta()(torch.from_numpy(y_test).T, torch.as_tensor(prediction).T).mean())

    def at_least_as_good(found: Any, theirs: Any) -> bool:
        rivals = {"a threshold of 1/2": p_test > 0.5}
        if theirs is not None:
            ascent = import_module("xcolumns.block_coordinate")
            rivals["xCOLUMNs, Frank-Wolfe"] = theirs
            rivals["xCOLUMNs, block coordinate ascent"] = (
                ascent.predict_optimizing_macro_f1_score_using_bc(p_test, 0, seed=0)
            )
        scores = {rival: macro_f1(prediction) for rival, prediction in rivals.items()}
        print(
            f"Macro F1 {macro_f1(found):.4f}",
            *(f"{k}: {v:.4f}" for k, v in scores.items()),
            sep="; ",
        )
        return macro_f1(found) >= max(scores.values())

    peer = frank_wolfe if find_spec("xcolumns") else None
    return Job(f"thresholds for macro F1, {name}", ours, at_least_as_good, "xCOLUMNs", peer)


def jobs(setup: Setup) -> Iterator[Job]:
    for name in setup.among("enron"):
        for rows in setup.sizes(16_384):
            yield from _modes(setup, name, rows)
    for name in setup.among("bibtex"):
        yield _thresholds(setup, name)
