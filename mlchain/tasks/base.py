"""What differs between kinds of target, outside the model."""

from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from torch import Tensor

from mlchain.data.table import Matrix, Table

if TYPE_CHECKING:
    from torchmetrics import Metric


class Task:
    """Carries targets between the user's form and the model's. A subclass is a JSON-able dataclass.

    A head names its task.
    """

    name: ClassVar[str]

    @classmethod
    def fit(cls, targets: Table) -> Self:
        return cls()

    def encode(self, targets: Table) -> Tensor:
        """The model's targets, float32 `[N, L]` with NaN where unobserved."""
        raise NotImplementedError

    def compact(self, targets: Table) -> Matrix:
        """What `encode` gives, sparse if that can be, for splits and checks."""
        return self.encode(targets).numpy()

    def present(self, prediction: Tensor) -> np.ndarray:
        """A decoder's targets as the user gets them."""
        raise NotImplementedError

    def keep_given(self, prediction: np.ndarray, given: Table) -> np.ndarray:
        """Undo what rounding did to the targets that the user gave."""
        return prediction

    def probability_columns(self, names: list[str], marginals: np.ndarray) -> dict[str, np.ndarray]:
        """What `predict_proba` gives, as the named columns of a file."""
        return dict(zip(names, marginals.T, strict=True))

    def measured(self, values: Tensor) -> Tensor:
        """A decoder's output as the metrics take it."""
        return values.cpu()

    def truth(self, targets: Table) -> Tensor:
        """The targets that the metrics compare it with."""
        return self.encode(targets)

    def metrics(self, gives: str) -> "dict[str, Metric]":
        """Fresh metrics for a decoder that gives targets, or scores."""
        raise NotImplementedError

    def likelihood_metrics(self, dist: Any) -> "dict[str, Metric]":
        """Fresh metrics that take the distribution itself."""
        return {}
