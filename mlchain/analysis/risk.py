"""What a prediction costs in expectation, and how much of that could be avoided."""

import torch
from torch import Tensor

from mlchain import decoders
from mlchain.decoders.minimum_risk import expected_loss
from mlchain.distributions import Joint, Probabilistic, Sampling
from mlchain.distributions.outcomes import DEFAULT_SAMPLING
from mlchain.errors import InputError
from mlchain.losses.names import as_task_loss
from mlchain.losses.task import FBeta, Hamming, Rank, SubsetZeroOne, TaskLoss

_QUERIES: dict[type, str] = {
    Hamming: "marginals",
    SubsetZeroOne: "log_prob",
    FBeta: "size_marginals",
}


@torch.no_grad()
def conditional_risk(
    dist: Probabilistic,
    task_loss: TaskLoss | str,
    prediction: Tensor,
    sampling: Sampling = DEFAULT_SAMPLING,
) -> Tensor:
    """The sum over y of P(y | x) * task_loss(y, prediction), `[B]`, for `prediction [B, L]`.

    For `losses.Rank`, the prediction is scores. Exact up to 12 labels, and beyond wherever the
    query that the loss depends on is: marginals for Hamming loss, `log_prob` for subset 0/1 loss,
    `size_marginals` for F-beta, and otherwise `outcomes`.

    >>> from mlchain.distributions import Factorized
    >>> conditional_risk(Factorized(torch.zeros(1, 2)), "subset_zero_one", torch.ones(1, 2))
    tensor([0.7500])
    """
    loss = as_task_loss(task_loss)
    dist.require(_QUERIES.get(type(loss), "outcomes"), "The risk of this loss")
    prediction = torch.as_tensor(prediction).to(dist.device, dist.dtype)
    shape = [len(dist), dist.num_labels]
    if list(prediction.shape) != shape or prediction.isnan().any():
        raise InputError(f"Expected a prediction of shape {shape}, without NaN.")
    if not isinstance(loss, Rank):
        dist.as_targets(prediction)

    def risk(part: Joint, chosen: Tensor) -> Tensor:
        if type(loss) is Hamming:
            return (part.marginals(sampling) - chosen).abs().mean(-1)
        if type(loss) is SubsetZeroOne:
            return -part.log_prob(chosen).expm1()
        if type(loss) is FBeta:
            return 1 - _expected_f(part, chosen, loss.beta**2, sampling)
        return expected_loss(loss, part.outcomes(sampling), chosen[:, None])[:, 0]

    return dist.by_rows(risk, dist.row_cost(sampling), prediction)


def _expected_f(dist: Probabilistic, chosen: Tensor, beta2: float, sampling: Sampling) -> Tensor:
    positive, empty = dist.size_marginals(sampling)
    sizes = torch.arange(1, positive.shape[-1] + 1, device=dist.device, dtype=dist.dtype)
    hits, count = (positive * chosen[..., None]).sum(1), chosen.sum(1)
    return (1 + beta2) * (hits / (beta2 * sizes + count[:, None])).sum(1) + empty * (count == 0)


def bayes_prediction(
    dist: Probabilistic, task_loss: TaskLoss | str, sampling: Sampling = DEFAULT_SAMPLING
) -> Tensor:
    """The prediction `[B, L]` with the lowest conditional risk, from the decoder for that loss."""
    loss, samples, seed = as_task_loss(task_loss), sampling.count, sampling.seed
    if type(loss) is Hamming:
        return decoders.MarginalMode(samples=samples, seed=seed)(dist)
    if type(loss) is SubsetZeroOne:
        return decoders.JointMode()(dist)
    if type(loss) is FBeta:
        return decoders.FMeasure(loss.beta, samples=samples, seed=seed)(dist)
    if isinstance(loss, Rank):
        return decoders.Ranking(loss.weight, samples=samples, seed=seed)(dist)
    return decoders.MinimumRisk(loss, samples=samples, seed=seed)(dist)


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
