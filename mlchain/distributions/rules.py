"""Which label sets are allowed."""

import copy
from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

import torch
from torch import Tensor

from mlchain.errors import InputError, check_count
from mlchain.precision import product, widened
from mlchain.registry import unknown

Label = str | int
MAX_LABELS = 8192


class Rules:
    """A hierarchy, groups of which at most one label applies, and limits on the number of labels.

    `labels` are the names in column order, or their number. `hierarchy` maps a parent to its
    children, and a label may have several parents. Labels are given by name or by column.

    >>> rules = Rules(["animal", "dog", "cat"], {"animal": ["dog", "cat"]}, [["dog", "cat"]])
    >>> rules.allows(torch.tensor([[1.0, 1, 0], [0, 1, 0], [1, 1, 1]]))
    tensor([ True, False, False])
    """

    def __init__(
        self,
        labels: Sequence[str] | int,
        hierarchy: Mapping[Label, Sequence[Label]] | None = None,
        exclusive: Sequence[Sequence[Label]] | None = None,
        at_least: int | None = None,
        at_most: int | None = None,
        exactly: int | None = None,
    ) -> None:
        self.names = list(map(str, range(labels) if isinstance(labels, int) else labels))
        self._columns = {name: column for column, name in enumerate(self.names)}
        count = len(self.names)
        check_count("The number of labels under rules", count, most=MAX_LABELS)
        for name, value in ("at_least", at_least), ("at_most", at_most), ("exactly", exactly):
            check_count(f"rules.{name}", value, least=0, optional=True)
        self.at_least = max(at_least or 0, exactly or 0)
        self.at_most = min(n for n in (at_most, exactly, count) if n is not None)
        if not isinstance(hierarchy, Mapping | None) or isinstance(exclusive, str):
            raise InputError(
                "Write rules.hierarchy as {parent: [child, ...]}, and rules.exclusive as "
                "[[label, label, ...], ...]."
            )
        self.children = {self._find(k)[0]: self._find(v) for k, v in (hierarchy or {}).items()}
        # needs[j, i]: j is on only if i is. conflicts[i, j]: the two are never on together.
        self.needs, self.conflicts = self._ancestors(), torch.zeros(count, count)
        self.groups = [sorted(set(self._find(group))) for group in exclusive or ()]
        self.members = torch.zeros(count, len(self.groups))
        for number, (members, group) in enumerate(zip(self.groups, exclusive or (), strict=True)):
            if len(members) < 2:
                raise InputError(
                    f"An exclusive group needs two labels or more, not {group!r}. Write the groups "
                    "as [[a, b], [c, d, e]]."
                )
            self.members[members, number] = 1
            below = self.needs[:, members]
            rows = below.any(1).nonzero()[:, 0]
            below = below[rows]
            self.conflicts[rows[:, None], rows] += (
                below.sum(1).outer(below.sum(1)) - below @ below.T
            )
        self.conflicts.clamp_(max=1)
        pairs = [(parent, child) for parent, below in self.children.items() for child in below]
        self.edges = torch.tensor(pairs, dtype=torch.long).view(-1, 2).T
        self.linked = bool(hierarchy or exclusive)
        self._refuse_contradictions()

    def _find(self, labels: Any) -> list[int]:
        columns = []
        for label in labels if isinstance(labels, list | tuple | set) else [labels]:
            by_place = isinstance(label, int) and 0 <= label < len(self.names)
            if str(label) not in self._columns and not by_place:
                raise unknown("label in the rules", label, self.names)
            columns.append(self._columns[str(label)] if str(label) in self._columns else int(label))
        return columns

    def _ancestors(self) -> Tensor:
        parents: dict[int, list[int]] = {}
        for parent, children in self.children.items():
            for child in children:
                parents.setdefault(child, []).append(parent)
        needs = torch.eye(len(self.names))
        try:
            for label in TopologicalSorter(parents).static_order():
                needs[label] = needs[[label, *parents.get(label, ())]].amax(0)
        except CycleError as error:
            cycle = " > ".join(self.names[label] for label in error.args[1])
            raise InputError(f"The hierarchy has a cycle: {cycle}.") from error
        return needs

    def _refuse_contradictions(self) -> None:
        if self.at_least > self.at_most:
            raise InputError(
                f"The rules contradict each other: at least {self.at_least} labels, but at most "
                f"{self.at_most}."
            )
        for never, why in (
            (self.conflicts.diagonal() > 0, "hold two labels of an exclusive group"),
            (self.needs.sum(1) > max(self.at_most, 1), f"are more than {self.at_most} labels"),
        ):
            if never.any():
                name = self.names[int(never.nonzero()[0])]
                raise InputError(
                    f"The rules contradict each other: {name!r} and its parents {why}."
                )

    def to_json(self) -> dict[str, Any]:
        """The arguments after `labels`, with every label by name."""
        names = self.names
        return {
            "hierarchy": {names[k]: [names[j] for j in v] for k, v in self.children.items()},
            "exclusive": [[names[j] for j in group] for group in self.groups],
            "at_least": self.at_least,
            "at_most": self.at_most,
        }

    def to(self, like: Tensor, order: Tensor | None = None) -> "Rules":
        """These rules on the device of `like`, with column `order[j]` in place j."""
        moved = copy.copy(self)
        moved.needs, moved.conflicts = self.needs.to(like), self.conflicts.to(like)
        moved.members, moved.edges = self.members.to(like), self.edges.to(like.device)
        if order is not None:
            moved.needs, moved.conflicts = (
                m[order][:, order] for m in (moved.needs, moved.conflicts)
            )
            moved.members, moved.edges = moved.members[order], order.argsort()[moved.edges]
        return moved

    def allows(self, y: Tensor) -> Tensor:
        """Whether each set of `y [..., L]` obeys the rules."""
        y = widened(y) if y.is_floating_point() else y.float()
        size = y.sum(-1)
        allowed = (size >= self.at_least) & (size <= self.at_most)
        if not self.linked:
            return allowed
        parents, children = (y.index_select(-1, ends.to(y.device)) for ends in self.edges)
        return (
            allowed & (parents >= children).all(-1) & (product(y, self.members.to(y)) <= 1).all(-1)
        )

    def allows_flips(self, y: Tensor) -> Tensor:
        """Whether each allowed set of `y [B, L]` stays so with one label flipped, `[B, L]`."""
        size, needs = y.sum(1, keepdim=True) + 1 - 2 * y, self.needs.to(y)
        fits = (product(1 - y, needs.T) == 1) & (product(y, self.conflicts.to(y)) == 0)
        free = (product(y, needs) == 1).where(y == 1, fits)
        return free & (size >= self.at_least) & (size <= self.at_most)

    def with_parents(self, y: Tensor) -> Tensor:
        """`y [..., L]` with 1 for every label above one that is 1."""
        return y.masked_fill(product(y.nan_to_num(0), self.needs.to(y)) > 0, 1)

    def implied(self, known: Tensor) -> Tensor:
        """`known [B, L]` with the gaps filled that the hierarchy and the groups decide."""
        if not self.linked:
            return known
        full = self.with_parents(known)
        off = product(full.nan_to_num(0), self.conflicts.to(known))
        off += product(1 - known.nan_to_num(1), self.needs.to(known).T)
        return known.where(~known.isnan(), full.masked_fill(off > 0, 0))

    def grow(self, gains: Tensor, known: Tensor) -> Tensor:
        """A set with high `gains [B, L]`, built from the known labels by adding the best that fits.

        It is the best under limits on size alone. Exclusive groups can leave it too small.
        """
        needs, conflicts = self.needs.to(gains), self.conflicts.to(gains)
        y = self.with_parents(known.nan_to_num(0))
        gains, rows = gains.clamp(-1e6, 1e6), torch.arange(len(y), device=y.device)
        while len(rows):
            now = y[rows]
            added, gain, blocked = 1 - now, (1 - now) * gains[rows], 1 - known[rows].nan_to_num(1)
            if self.linked:
                blocked = blocked + product(now, conflicts)
                added, gain, blocked = (product(t, needs.T) for t in (added, gain, blocked))
            size = now.sum(1, keepdim=True)
            wanted = (gain > 0) | ((size < self.at_least) & (added == 1))
            wanted &= (blocked == 0) & (added > 0) & (size + added <= self.at_most)
            best = (gain / added).where(wanted, -torch.inf).argmax(1)
            moving = wanted.any(1)
            rows = rows[moving]
            y[rows] = now[moving].maximum(needs[best[moving]])
        return y

    def forced(self, y: Tensor) -> tuple[Tensor, Tensor]:
        """Where the labels above a place of `y [L, N]` demand a 0 there, and where a 1."""
        before = y.cumsum(0) - y
        later = torch.arange(len(y), device=y.device).flip(0)[:, None]
        off, on = before >= self.at_most, before + later < self.at_least
        if self.linked:
            above = self.needs.tril(-1)
            off |= product(self.conflicts.tril(-1) - above, y) + above.sum(1, keepdim=True) > 0
            on |= product(self.needs.T.tril(-1), y) > 0
        return off, on
