"""The likelihood with a margin."""

from torch import Tensor
from torch.nn import functional

from mlchain.distributions import Distribution
from mlchain.distributions.outcomes import EXACT_LABELS
from mlchain.distributions.pairwise import Pairwise
from mlchain.distributions.pairwise_scores import PairwiseScores
from mlchain.errors import InputError
from mlchain.losses.margin import MarginLoss, SetScorer
from mlchain.tracing import has_gaps


class SoftmaxMargin(MarginLoss):
    """log of the sum over h of exp(score(h) + margin(y, h)), less score(y).

    `margin` is as in `StructuredHinge`. A Hamming margin is as exact as the pairwise model, and
    any other up to 12 labels. Beyond, each label is set against its own flip alone, as in the
    pseudo-likelihood. Unobserved labels are summed out.

    Gimpel and Smith, NAACL 2010.

    >>> import torch
    >>> from mlchain.distributions import Scores
    >>> SoftmaxMargin()(Scores(torch.tensor([[1.0]])), torch.tensor([[1]]))
    tensor(0.6931)
    """

    def caveat(self, dist: Distribution) -> str:
        scores = self.scorer_of(dist)
        exact = (
            scores.links.exact
            if self.by_label and isinstance(scores, PairwiseScores)
            else scores.num_labels <= EXACT_LABELS
        )
        note = "" if exact else "Training is approximate: its rival sets are one flip away."
        return super().caveat(dist) or note

    def per_row(self, dist: Distribution, y: Tensor) -> Tensor:
        scores = self.scorer_of(dist)
        y = scores.as_targets(y)
        if self.by_label and isinstance(scores, PairwiseScores):
            links = scores.links
            return -Pairwise(self.tilted(scores, y), links.weights, links.graph).log_prob_to_fit(y)
        if scores.num_labels <= EXACT_LABELS:
            return self.enumerated(scores, y, 1.0) - _observed_score(scores, y)
        if has_gaps(y):
            raise InputError(
                f"Past {EXACT_LABELS} labels, softmax-margin takes unobserved labels only with a "
                "Hamming margin on br, crf or ssvm. Use loss=hinge."
            )
        return scores.by_rows(
            lambda part, y: functional.softplus(part.flip_gains(y) + self.flip_costs(y, y)).sum(1),
            self.flip_memory(scores.num_labels),
            y,
        )


def _observed_score(scores: SetScorer, y: Tensor) -> Tensor:
    """The log of the sum of exp(score) over the sets that agree with `y`."""
    if not isinstance(scores, PairwiseScores):
        return scores.joint.log_prob(y)
    if not has_gaps(y):
        return scores.score(y)
    joint = Pairwise(scores.unary, scores.links.weights, scores.links.graph)
    return joint.log_prob(y) + joint.log_normaliser()
