"""What a prediction costs in expectation, and the prediction that costs least."""

import torch
from torch import Tensor

from mlchain.decoders.f_measure import FMeasure
from mlchain.decoders.minimum_risk import MinimumRisk, expected_loss
from mlchain.decoders.modes import JointMode, MarginalMode
from mlchain.decoders.ranking import Ranking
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
        return MarginalMode(samples=samples, seed=seed)(dist)
    if type(loss) is SubsetZeroOne:
        return JointMode()(dist)
    if type(loss) is FBeta:
        return FMeasure(loss.beta, samples=samples, seed=seed)(dist)
    if isinstance(loss, Rank):
        return Ranking(loss.weight, samples=samples, seed=seed)(dist)
    return MinimumRisk(loss, samples=samples, seed=seed)(dist)
