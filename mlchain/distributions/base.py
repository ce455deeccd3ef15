"""What every distribution is: a batch of rows that can be sliced and worked through in chunks."""

import copy
from collections.abc import Callable, Iterable
from functools import cache
from numbers import Integral
from typing import Any, ClassVar, Self, TypeVar

import torch
from torch import Tensor

from mlchain.errors import InputError
from mlchain.precision import widened
from mlchain.tracing import occurs

Answer = TypeVar("Answer", bound=Tensor | tuple[Tensor, ...])
CPU_CHUNK = 2**21
LARGEST_CHUNK = 2**28


@cache
def _keep_freed_chunks() -> None:
    """glibc returns freed memory to the system, to be faulted in again for the next chunk, until
    it has seen a larger block freed (mallopt(3)). This one is never touched, and costs nothing."""
    torch.empty(31 << 20, dtype=torch.uint8, device="cpu")


def chunk_size(device: torch.device) -> int:
    """How many numbers one working tensor may hold: cache-sized on a CPU, and on a GPU a small
    share of the free memory, since a query holds a dozen such tensors."""
    if device.type != "cuda":
        _keep_freed_chunks()
        return CPU_CHUNK
    return min(max(torch.cuda.mem_get_info(device)[0] // 256, CPU_CHUNK), LARGEST_CHUNK)


def as_tensor(values: Any, name: str) -> Tensor:
    """A tensor, array or nested list of numbers as a dense tensor."""
    if isinstance(values, Tensor):
        return values if values.layout == torch.strided else values.to_dense()
    try:
        return torch.as_tensor(values)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"`{name}` must be a tensor, array or list of numbers: {error}") from error


def as_rows(tensor: Tensor, name: str) -> Tensor:
    """A `[B, n]` parameter of a distribution, checked and in full precision."""
    tensor = as_tensor(tensor, name)
    if tensor.ndim != 2 or tensor.shape[1] == 0:
        raise InputError(f"`{name}` must have shape [rows, columns], not {list(tensor.shape)}.")
    return widened(tensor)


def check_distribution(dist: object, asker: object) -> None:
    if not isinstance(dist, Distribution):
        raise InputError(
            f"{type(asker).__name__} takes a distribution first, not a {type(dist).__name__}. Pass "
            "what a head returns, or wrap your own logits in `distributions.Factorized`."
        )


def holds_nan(tensor: Tensor) -> bool:
    """The sum is quicker to test than the cells, but is NaN for inf - inf as well."""
    return bool(tensor.detach().sum().isnan()) and bool(tensor.isnan().any())


def put_rows(wholes: Iterable[Tensor], rows: slice | Tensor, parts: Iterable[Tensor]) -> None:
    """Overwrite `rows` of an answer's tensors with the answer for those rows alone."""
    for whole, part in zip(wholes, parts, strict=True):
        whole[rows] = part


class Distribution:
    """One batch's P(y | x), or its scores.

    A query is a method. A distribution has the ones that it can answer, and each loss and decoder
    names the one that it needs. `per_row` names the attributes that have a row for each row of
    the batch; the first gives the batch its size, device and dtype. `task` is the kind of target.
    """

    task: ClassVar[str] = "labels"
    per_row: ClassVar[tuple[str, ...]]
    num_labels: int

    def __len__(self) -> int:
        return len(getattr(self, self.per_row[0]))

    @property
    def device(self) -> torch.device:
        return getattr(self, self.per_row[0]).device

    @property
    def dtype(self) -> torch.dtype:
        return getattr(self, self.per_row[0]).dtype

    def __getitem__(self, rows: slice | Tensor) -> Self:
        if isinstance(rows, Integral) or (isinstance(rows, Tensor) and rows.ndim == 0):
            raise InputError(f"A distribution is a batch. For one row, write dist[[{int(rows)}]].")
        part = copy.copy(self)
        for name in self.per_row:
            setattr(part, name, getattr(self, name)[rows])
        return part

    def __repr__(self) -> str:
        return f"{type(self).__name__}(rows={len(self)}, labels={self.num_labels})"

    def argmax(self) -> Tensor:
        """The label set with the highest probability or score, `[B, L]`."""
        raise NotImplementedError

    def scorer(self) -> "Distribution":
        """What remains true of this model if a loss has trained it for its decisions alone."""
        return self

    def beliefs(self) -> Any:
        """What a decoder takes its expected losses under: this, without any rules."""
        return self

    def by_rows(self, query: Callable[..., Answer], cost: int, *aligned: Tensor) -> Answer:
        """`query(self, *aligned)` in chunks of rows, where a row needs `cost` numbers of memory."""
        if torch.compiler.is_compiling() or len(self) * cost <= CPU_CHUNK:
            return query(self, *aligned)
        step = max(1, chunk_size(self.device) // cost)
        if len(self) <= step:
            return query(self, *aligned)
        wholes: list[Tensor] = []
        for start in range(0, len(self), step):
            rows = slice(start, start + step)
            answer: Any = query(self[rows], *(tensor[rows] for tensor in aligned))
            parts = [answer] if isinstance(answer, Tensor) else answer
            wholes = wholes or [part.new_empty(len(self), *part.shape[1:]) for part in parts]
            put_rows(wholes, rows, parts)
        return wholes[0] if isinstance(answer, Tensor) else type(answer)(*wholes)  # type: ignore[return-value]

    def require(self, query: str, asker: object) -> None:
        """Refuse, saying why, if this distribution cannot answer `query`."""
        if not hasattr(self, query):
            name = asker if isinstance(asker, str) else type(asker).__name__
            raise InputError(
                f"{name} needs `{query}`, which a {type(self).__name__} does not "
                "give. Choose another model, loss or decoder: see docs/choosing.md."
            )

    def is_defined(self) -> bool:
        """Whether no parameter is NaN, which a search or comparison would turn into labels."""
        for name in set(self.per_row) - {"known"}:
            part = vars(self).get(name)  # one that is computed on demand stays so
            if isinstance(part, Distribution) and not part.is_defined():
                return False
            if isinstance(part, Tensor) and holds_nan(part):
                return False
        return True

    def as_targets(self, y: Tensor) -> Tensor:
        """`y` of shape `[..., B, L]` in this distribution's dtype, with NaN where unobserved."""
        y = as_tensor(y, "y").to(self.device, self.dtype)
        if y.shape[-1:] != (self.num_labels,) or y.shape[-2:-1] not in ((), (1,), (len(self),)):
            raise InputError(
                f"Expected labels of shape [{len(self)}, {self.num_labels}], not {list(y.shape)}."
            )
        self.check_values(y)
        return y.expand(*y.shape[:-2], len(self), self.num_labels)

    def check_values(self, y: Tensor) -> None:
        """Refuse values that this kind of target cannot take."""
        stray = (y * (1 - y)).abs_()
        if y.numel() and occurs(stray.nan_to_num_(0).amax() > 0, "Labels are 0, 1 or NaN."):
            cell = stray.nonzero()[0].tolist()
            raise InputError(
                f"Label column {cell[-1]} holds {y[tuple(cell)]:g}. Labels are 0 or 1, and NaN "
                "where they are not observed."
            )
