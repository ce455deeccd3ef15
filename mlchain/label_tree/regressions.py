"""Logistic or softmax regressions at many nodes at once, by conjugate gradients.

A node sees few rows but many features. The penalised optimum is `variances * (x.T @ dual)` for a
`dual` with one number a row and child, so the solver keeps only such vectors and their logits.
The features are centred within each node, which frees the weights from the biases.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

from mlchain.label_tree.relevance import prior_variances
from mlchain.label_tree.sparse import Block

MAX_STEPS, MAX_TRIES = 300, 12
_BIAS_SCALE = 0.02  # a bias moves like a common feature
_PRIOR_ROWS = 0.01  # keeps the logit finite for a child that is always or never on


class Regressions:
    """Minimises summed log loss + l2 / 2 * squared weights over their `prior_variances`.

    The children in `targets [rows, children]` are `exclusive` classes, or else independent.
    Each `fit` starts from the last.
    """

    def __init__(
        self, block: Block, targets: Tensor, weight: Tensor, exclusive: bool, relevance: float
    ) -> None:
        self.block, self.exclusive, self._weight = block, exclusive, weight[:, None]
        self.variances = prior_variances(block, targets, self._weight, relevance)
        self.targets, self.dual = targets, torch.zeros_like(targets)
        # The steps are taken as if the rows' variance were about 1, whatever their units.
        self.unit = 2.0 ** round(math.log2(block.variance() or 1))
        seen = block.total(self._weight) + 2 * _PRIOR_ROWS
        even = 2 / targets.shape[1] if exclusive else 1
        kept, added = 1 - 2 * _PRIOR_ROWS / seen, even * _PRIOR_ROWS / seen
        self._wanted = torch.addcmul(block.spread(added), targets, block.spread(kept))
        self._wanted *= self._weight
        share = block.total(targets * self._weight).double() + even * _PRIOR_ROWS
        rest = 1 if exclusive else (seen - share).clamp(min=_PRIOR_ROWS)
        self.logits = (share / rest).log().float()[block.node]

    def loss(self, weight: Tensor) -> float:
        logits = self.logits
        if self.exclusive:
            return float(weight @ functional.cross_entropy(logits, self.targets, reduction="none"))
        return float(weight @ functional.softplus(logits).addcmul_(logits, -self.targets).sum(1))

    def solution(self) -> Tensor:
        """The weights `[pairs, children]`."""
        return self._weights(self.dual / self.unit)

    def fit(self, l2: float, tolerance: float) -> None:
        """Stop once two steps in a row gain less than `tolerance` of the loss."""
        block, weight, self._l2 = self.block, self._weight[:, 0], l2 / self.unit
        self._p = self._probabilities(self.logits)
        loss, calm = self.loss(weight), 0
        move, shift, before = (torch.zeros_like(self.dual) for _ in range(3))
        size = torch.zeros(1)
        for _ in range(MAX_STEPS):
            # `move` and `gradient` are duals, and `shift` and `effect` what they do to the logits.
            residual = (self._p * self._weight).sub_(self._wanted).add_(self.dual, alpha=self._l2)
            mean = block.mean(residual)
            gradient = residual - block.spread(mean)
            effect = (block.rows @ self._weights(gradient)).div_(self.unit)
            effect += block.spread(_BIAS_SCALE * mean * block.counts[:, None] - block.mean(effect))
            earlier, size = size, self._total(residual * effect)
            momentum = ((size - self._total(before.mul_(effect))) / earlier).nan_to_num_(0, 0, 0)
            downhill = momentum * self._total(residual * shift) < size / 2
            momentum, before = block.spread(momentum.clamp_(min=0) * downhill), residual
            move.mul_(momentum).sub_(gradient)
            shift.mul_(momentum).sub_(effect)
            gain = self._advance(move, shift, self._total(residual * shift))
            calm = calm + 1 if gain <= tolerance * max(loss, 1) else 0
            loss = self.loss(weight) if gain > loss / 20 else loss - gain
            if calm == 2:
                break

    def _weights(self, dual: Tensor) -> Tensor:
        return (self.block.pairs @ dual).mul_(self.variances)

    def _advance(self, move: Tensor, shift: Tensor, slope: Tensor) -> float:
        """Go to about the lowest point along `move`, which changes the logits by `shift`."""
        weighted = shift * self._weight
        stiffness = self._l2 * self._total(move * shift).clamp_(min=0)
        start = slope - self._total(self._p * weighted)
        low, high = torch.zeros_like(slope), torch.full_like(slope, torch.inf)
        length, now, moving = low, slope, slope < -1e-5
        unsettled = moving
        for _ in range(MAX_TRIES):
            newton = length - now / (self._curvature(shift, weighted) + stiffness).clamp_(min=1e-20)
            inside = (newton > low) & (newton < high)
            length = newton.where(inside, (low + high) / 2).where(unsettled, length)
            logits = torch.addcmul(self.logits, shift, self.block.spread(length))
            self._p = self._probabilities(logits)
            now = start + self._total(self._p * weighted) + length * stiffness
            low, high = length.where(now < 0, low), length.where(now > 0, high)
            unsettled = moving & ((now < 0.5 * slope) | (now > -0.2 * slope))
            if not unsettled.any():
                break
        else:  # the last length known to be downhill
            length = low.where(unsettled, length)
            logits = torch.addcmul(self.logits, shift, self.block.spread(length))
            self._p = self._probabilities(logits)
        self.logits = logits
        self.dual.addcmul_(move, self.block.spread(length))
        return float((length * slope).sum()) / -2

    def _curvature(self, shift: Tensor, weighted: Tensor) -> Tensor:
        p = self._p
        if self.exclusive:
            return self._total((shift - (p * shift).sum(1, keepdim=True)).mul_(p).mul_(weighted))
        return self._total(torch.addcmul(p, p, p, value=-1).mul_(shift).mul_(weighted))

    def _probabilities(self, logits: Tensor) -> Tensor:
        return logits.softmax(1) if self.exclusive else logits.sigmoid()

    def _total(self, values: Tensor) -> Tensor:
        """The sum over each separate problem: a node's child or, if they are exclusive, a node."""
        totals = self.block.total(values)
        return totals.sum(1, keepdim=True) if self.exclusive else totals
