"""The lowest expected cost, and how much of a prediction's could be avoided."""

from torch import Tensor

from mlchain.decoders.risk import bayes_prediction, conditional_risk
from mlchain.distributions import Probabilistic, Sampling
from mlchain.distributions.outcomes import DEFAULT_SAMPLING
from mlchain.losses.task import TaskLoss


def bayes_risk(
    dist: Probabilistic, task_loss: TaskLoss | str, sampling: Sampling = DEFAULT_SAMPLING
) -> Tensor:
    """The conditional risk `[B]` of the Bayes prediction."""
    return conditional_risk(dist, task_loss, bayes_prediction(dist, task_loss, sampling), sampling)


def regret(
    dist: Probabilistic,
    task_loss: TaskLoss | str,
    prediction: Tensor,
    sampling: Sampling = DEFAULT_SAMPLING,
) -> Tensor:
    """The conditional risk of `prediction` minus the Bayes risk, `[B]`.

    It is 0 for a prediction that beats an inexact search for the Bayes prediction.
    """
    risk = conditional_risk(dist, task_loss, prediction, sampling)
    return (risk - bayes_risk(dist, task_loss, sampling)).clamp(min=0)
