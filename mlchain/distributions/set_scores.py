"""A score for each of a list of label sets, with no claim about probabilities."""

from torch import Tensor

from mlchain.distributions.base import Distribution, as_rows


class SetScores(Distribution):
    """`label_sets[k]` scores `set_scores[:, k]`. Shapes: `[K, L]` and `[B, K]`."""

    per_row = ("set_scores",)

    def __init__(self, set_scores: Tensor, label_sets: Tensor) -> None:
        self.set_scores = as_rows(set_scores, "set_scores")
        self.label_sets = as_rows(label_sets, "label_sets").to(self.set_scores)
        self.num_labels = self.label_sets.shape[1]

    def argmax(self) -> Tensor:
        return self.label_sets[self.set_scores.argmax(1)]
