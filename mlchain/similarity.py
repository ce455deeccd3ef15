"""Kernels that fall with the distance between two rows."""

from collections.abc import Callable

from torch import Tensor

from mlchain.registry import unknown

_PROFILES: dict[str, Callable[[Tensor], Tensor]] = {
    "rbf": lambda d: d.square().neg().exp(),
    "matern": lambda d: (1 + 3**0.5 * d) * (d * -(3**0.5)).exp(),
    "laplace": lambda d: d.neg().exp(),
}


def similarity(kind: str, products: Tensor, left: Tensor, right: Tensor) -> Tensor:
    """The kernel `[A, B]` of rows with these inner `products` and squared norms `[A]`, `[B]`."""
    if kind not in _PROFILES:
        raise unknown("kind of kernel", kind, _PROFILES)
    squares = (left[:, None] + right).sub(products, alpha=2)
    return _PROFILES[kind](squares.clamp(min=1e-12).sqrt())
