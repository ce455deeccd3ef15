"""A score for each label, with no claim about probabilities."""

from torch import Tensor

from mlchain.distributions.base import Distribution, as_rows
from mlchain.distributions.outcomes import DEFAULT_SAMPLING, Sampling


class Scores(Distribution):
    """A label set scores the sum of its labels' `scores [B, L]`."""

    per_row = ("scores",)

    def __init__(self, scores: Tensor) -> None:
        self.scores = as_rows(scores, "scores")
        self.num_labels = self.scores.shape[1]

    def argmax(self) -> Tensor:
        return (self.scores > 0).to(self.dtype)

    def rank_scores(self, size_weights: Tensor, sampling: Sampling = DEFAULT_SAMPLING) -> Tensor:
        return self.scores
