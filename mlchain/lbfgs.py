"""L-BFGS on many independent problems at once."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

HISTORY = 10
_SUFFICIENT_DECREASE = 1e-4


class ColumnLBFGS(torch.optim.Optimizer):
    """Minimises `columns` objectives, each with its own history and step size.

    Objective j depends only on `parameter[..., j]`; with one column it may depend on everything.
    The closure fills the gradients and returns the objectives `[columns]`, to which each group's
    `weight_decay / 2 * squared weights` is added. A step costs one evaluation: a column whose
    trial fails stays where it was and tries a shorter step next time.
    """

    def __init__(self, groups: Iterable[dict[str, Any]], columns: int, tolerance: float) -> None:
        super().__init__(groups, {"weight_decay": 0.0})
        self.columns, self.tolerance = columns, tolerance
        self.parameters = [p for group in self.param_groups for p in group["params"]]
        self.decay = torch.cat(
            [
                p.new_full((p.numel() // columns, 1), group["weight_decay"])
                for group in self.param_groups
                for p in group["params"]
            ]
        )

    @property
    def memory(self) -> dict[str, Any]:
        return self.state[self.parameters[0]]

    @property
    def objective(self) -> float:
        return float(self.memory["value"].sum())

    @property
    def converged(self) -> bool:
        return bool(self.memory) and self.memory["converged"]

    def _flat(self, tensors: Iterable[Tensor]) -> Tensor:
        return torch.cat([tensor.reshape(-1, self.columns) for tensor in tensors])

    def _move_to(self, point: Tensor) -> None:
        parts = point.split([p.numel() // self.columns for p in self.parameters])
        for parameter, part in zip(self.parameters, parts, strict=True):
            parameter.copy_(part.view_as(parameter))

    def _evaluate(self, closure: Callable[[], Tensor], point: Tensor) -> tuple[Tensor, Tensor]:
        self._move_to(point)
        self.zero_grad()
        with torch.enable_grad():
            value = closure()
        pull = self.decay * point
        gradient = self._flat(
            torch.zeros_like(p) if p.grad is None else p.grad for p in self.parameters
        )
        return value + _dot(pull, point) / 2, gradient.add_(pull)

    def _direction(self) -> Tensor:
        memory = self.memory
        direction, alphas = -memory["gradient"], []
        for move, change, rho in reversed(memory["pairs"]):
            alphas.append(rho * _dot(move, direction))
            direction.addcmul_(change, alphas[-1], value=-1)
        direction *= memory["scale"]
        for move, change, rho in memory["pairs"]:
            direction.addcmul_(move, alphas.pop() - rho * _dot(change, direction))
        return direction

    @torch.no_grad()
    def step(self, closure: Callable[[], Tensor]) -> None:  # type: ignore[override]
        memory, point = self.memory, self._flat(self.parameters)
        if not memory:
            value, gradient = self._evaluate(closure, point)
            scale = 1 / _dot(gradient, gradient).sqrt().clamp(min=1)
            memory.update(value=value, gradient=gradient, scale=scale, pairs=[])
            memory.update(length=torch.ones_like(value))
        move = self._direction().mul_(memory["length"])
        slope = _dot(memory["gradient"], move)
        value, gradient = self._evaluate(closure, point + move)
        gain = memory["value"] - value
        accepted = (gain >= -_SUFFICIENT_DECREASE * slope) & _dot(gradient, gradient).isfinite()

        change = gradient.sub_(memory["gradient"]).nan_to_num_(0, 0, 0)
        curvature, squared = _dot(move, change), _dot(change, change)
        curved = accepted & (curvature > 1e-8 * -slope) & (squared > 1e-30)
        memory["pairs"] = [*memory["pairs"], (move, change, (1 / curvature).where(curved, 0))][
            -HISTORY:
        ]
        memory["scale"] = (curvature / squared).where(curved, memory["scale"] * (1 + accepted))
        memory["gradient"].addcmul_(change, accepted.to(change.dtype))
        memory["value"] = value.where(accepted, memory["value"])
        shorter = (slope / (2 * (gain + slope))).nan_to_num(0.1).clamp(0.1, 0.5)
        memory["length"] = (memory["length"] * shorter).where(~accepted, 1)
        self._move_to(point.addcmul_(move, accepted.to(move.dtype)))

        small = -slope.sum() <= self.tolerance * memory["value"].abs().sum().clamp(min=1)
        memory["calm"] = memory.get("calm", 0) + 1 if small else 0
        memory["converged"] = memory["calm"] >= 2


def _dot(left: Tensor, right: Tensor) -> Tensor:
    return (left * right).sum(0)
