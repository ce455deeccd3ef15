"""Linear regressions with normal noise, which is independent or shared among the targets."""

import torch
from torch import Tensor, nn

from mlchain.distributions import Gaussian
from mlchain.errors import check_count
from mlchain.heads.real import MAX_LINKED_TARGETS, Scale, _RealHead
from mlchain.linear import Features, Linear


class IndependentRegression(_RealHead):
    """y_j ~ Normal(w_j . x + b_j, scale_j): one ridge regression a target, with alpha = l2.

    >>> IndependentRegression(in_features=5, num_targets=3)(torch.randn(2, 5))
    Gaussian(rows=2, labels=3)
    """

    separable = True

    def __init__(self, in_features: int, num_targets: int, floor: Tensor | None = None) -> None:
        super().__init__()
        self.linear = Linear(in_features, num_targets)
        self.scale = Scale((num_targets,), floor)

    def initialise(self, y: Tensor) -> None:
        self.linear.make_constant(y.nanmean(0).nan_to_num(0))

    def forward(self, x: Features) -> Gaussian:
        return Gaussian(self.linear(x), self.scale())


class JointGaussian(IndependentRegression):
    """Linear means, and a covariance that is diagonal plus `rank` factors. None makes it full.

    >>> JointGaussian(in_features=5, num_targets=3, rank=1)(torch.randn(2, 5)).covariance().shape
    torch.Size([3, 3])
    """

    separable = False

    def __init__(
        self,
        in_features: int,
        num_targets: int,
        rank: int | None = None,
        floor: Tensor | None = None,
    ) -> None:
        check_count("A Gaussian's number of targets", num_targets, most=MAX_LINKED_TARGETS)
        check_count("rank", rank, optional=True)
        super().__init__(in_features, num_targets, floor)
        factors = max(1, min(rank or num_targets, num_targets - 1))
        self.label_factors = nn.Parameter(torch.randn(factors, num_targets) * 0.3 / factors**0.5)

    def forward(self, x: Features) -> Gaussian:
        # The weights count in each target's whole deviation, however the factors divide it.
        whole = (1 + self.label_factors.square().sum(0)).sqrt()
        return Gaussian(self.linear(x) * whole, self.scale(), factors=self.label_factors.clone())
