"""A user's hierarchy of names as a tree."""

import unicodedata
from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import islice
from typing import Any

import torch
from torch import Tensor

from mlchain.errors import InputError
from mlchain.label_tree.spelling import near_misses

Hierarchy = Mapping[Any, Sequence[Any]]
_MOST_SHOWN = 10


def as_parents(hierarchy: Hierarchy | None, names: Sequence[str]) -> tuple[Tensor, Tensor]:
    """Each node's parent as in `shape`, and the labels that are themselves parents.

    Those get a leaf below their own node. Whatever has no parent hangs from the root.
    """
    names = list(map(_name, names))
    above = _parent_names({} if hierarchy is None else hierarchy, set(names))
    groups = list(dict.fromkeys(above.values()))
    root = len(names)
    node = {name: root + 1 + place for place, name in enumerate(groups)}
    parents = [node.get(name if name in node else above.get(name), root) for name in names]  # type: ignore[arg-type]
    parents += [-1, *(node[above[name]] if name in above else root for name in groups)]
    own = [label for label, name in enumerate(names) if name in node]
    return torch.tensor(parents), torch.tensor(own, dtype=torch.long)


def unused_names(hierarchy: Hierarchy, names: Sequence[str]) -> list[str]:
    """The children that are neither labels nor parents."""
    entries, labels = _entries(hierarchy), set(map(_name, names))
    parents = {parent for parent, children in entries if children}
    return [c for _, children in entries for c in children if c not in labels and c not in parents]


def _name(name: Any) -> str:
    return unicodedata.normalize("NFC", str(name))


def _entries(hierarchy: Hierarchy) -> list[tuple[str, list[str]]]:
    if not isinstance(hierarchy, Mapping):
        raise InputError("Write model.hierarchy as {parent: [child, ...]}, or name a file of that.")
    entries = []
    for parent, given in hierarchy.items():
        children = [given] if isinstance(given, str | int | Mapping) else given or ()
        if any(isinstance(child, Mapping | list) for child in children):
            raise InputError(
                f"In model.hierarchy, give the children of {parent!r} as a list of names. One "
                "that has children itself takes an entry of its own."
            )
        entries.append((_name(parent), list(map(_name, children))))
    return entries


def _parent_names(hierarchy: Hierarchy, labels: set[str]) -> dict[str, str]:
    above: dict[str, str] = {}
    childless = set()
    for parent, children in _entries(hierarchy):
        if not children:
            childless.add(parent)
        for child in children:
            if above.setdefault(child, parent) != parent:
                raise InputError(
                    f"In model.hierarchy, {child!r} is below both {above[child]!r} and "
                    f"{parent!r}. A tree allows one parent; for several, use rules.hierarchy."
                )
    try:
        downward = list(TopologicalSorter({c: [p] for c, p in above.items()}).static_order())
    except CycleError as error:
        raise InputError(f"model.hierarchy has a cycle: {' > '.join(error.args[1])}.") from error
    used = set(labels)
    for name in reversed(downward):
        if name in used and name in above:
            used.add(above[name])
    _check_spelling(above, labels, used - above.keys() - childless)
    kept = {child: parent for child, parent in above.items() if child in used}
    if above and not kept:
        raise InputError(
            f"No child in model.hierarchy is a label, such as {min(labels)!r}. Check the names."
        )
    return kept


def _check_spelling(above: dict[str, str], labels: set[str], loose: set[str]) -> None:
    """Refuse a name that is no label but is nearly one of those `loose` below the root."""
    parents = set(above.values())

    def is_slip(pair: tuple[str, str]) -> bool:
        typed, meant = pair
        if typed in parents:
            return meant not in parents
        while typed in above:
            typed = above[typed]
        return typed != meant  # it cannot have meant its own ancestor

    pairs = near_misses((above.keys() | parents) - labels, sorted(loose))
    if slips := list(islice(filter(is_slip, pairs), _MOST_SHOWN)):
        typed, meant = slips[0]
        way = f"remove {typed!r}" if meant in parents else f"add the entry {meant!r}: []"
        others = ", ".join(f"{a!r} for {b!r}" for a, b in slips[1:])
        raise InputError(
            f"In model.hierarchy, {typed!r} is not a label. Did you mean {meant!r}, which would "
            f"hang from the root? Correct it or, if they are different things, {way}."
            + (f" Also check {others}." if others else "")
        )
