"""Which columns of a file `data.labels` means."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from difflib import get_close_matches
from xml.etree import ElementTree

from mlchain.data.readers.content import load
from mlchain.data.table import Table
from mlchain.errors import InputError

Labels = str | os.PathLike[str] | Sequence[str] | int | None


def names_or_count(labels: Labels) -> list[str] | int | None:
    if labels is None or isinstance(labels, int):
        return labels
    if not isinstance(labels, str | os.PathLike):
        return [str(name) for name in labels]
    if is_mulan_file(labels):
        return [label.attrib["name"] for label in _mulan_labels(str(labels))]
    return [str(labels)]


def label_positions(table: Table, labels: list[str] | int | None) -> list[int]:
    width = len(table.columns)
    if labels is None or labels == []:
        raise InputError(
            f"{table.source} does not say which columns are labels. Set data.labels to a Mulan XML "
            "file, a list of column names, one column of tags, or a count (3 for the first three "
            f"columns, -3 for the last three). Its columns are {listed(table.names)}."
        )
    if isinstance(labels, list):
        # A nested record or a vector stands for all the columns that it was spread into.
        names, absent = table.names, set(labels) - set(table.names)
        parts = {a: [n for n in names if n.startswith((f"{a}.", f"{a}["))] for a in absent}
        labels = [part for name in labels for part in parts.get(name) or [name]]
        return sorted(set(positions_of(table, labels, "data.labels")))
    if not 0 < abs(labels) < width:
        raise InputError(
            f"{table.source} has {width} columns, so a label count of {labels} leaves no "
            f"{'features' if labels else 'labels'}. Check data.labels and data.delimiter."
        )
    return list(range(labels) if labels > 0 else range(width + labels, width))


def positions_of(table: Table, names: Sequence[str], asker: str) -> list[int]:
    found = find_columns(table, names)
    if missing := [name for name in names if name not in found]:
        close = get_close_matches(missing[0], table.names, n=1)
        hint = f"Is it {close[0]!r}?" if close else f"Its columns are {listed(table.names)}."
        if set(missing[0].split(",")) <= set(table.names):
            hint = f"For several columns, write [{missing[0]}]."
        raise InputError(
            f"{table.source} has no column {listed(missing)}, which {asker} needs. {hint}"
        )
    return [found[name] for name in names]


def find_columns(table: Table, names: Sequence[str]) -> dict[str, int]:
    """The position of each name that the table has. Case and spacing matter only to break ties."""
    exact = {name: position for position, name in enumerate(table.names)}
    counts, asked = Counter(table.names), set(names)
    if twice := [name for name in names if counts[name] > 1]:
        raise InputError(f"{table.source} has two columns called {twice[0]!r}. Rename one.")
    spare = {name: folded(name) for name in exact if name not in asked}
    rivals = Counter(spare.values()) + Counter(folded(name) for name in asked - set(exact))
    loose = {key: exact[name] for name, key in spare.items() if rivals[key] == 2}
    found = {name: exact[name] if name in exact else loose.get(folded(name)) for name in names}
    return {name: position for name, position in found.items() if position is not None}


def folded(name: str) -> str:
    return " ".join(name.casefold().split())


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - 8} more" if len(names) > 8 else ""
    return ", ".join(repr(name[:40]) for name in names[:8]) + more


def read_label_names(path: str | None) -> tuple[str, ...]:
    """One name a line; the first is id 0."""
    if path is None:
        return ()
    names = tuple(line.strip() for line in load(path).text().rstrip().split("\n"))
    if "" in names or len(set(names)) < len(names):
        raise InputError(f"{path} must have one label name on each line, and none twice.")
    return names


def is_mulan_file(labels: object) -> bool:
    return bool(re.search(r"\.xml(\.(gz|bz2|xz|zip))?$", str(labels), re.IGNORECASE))


def mulan_hierarchy(path: str) -> dict[str, list[str]]:
    """The children of each label that has others nested in it."""
    children: dict[str, list[str]] = {}
    for label in _mulan_labels(path):
        for child in label.iterfind("{*}label"):
            children.setdefault(label.attrib["name"], []).append(child.attrib["name"])
    return children


def _mulan_labels(path: str) -> list[ElementTree.Element]:
    content = load(path)
    try:
        root = ElementTree.fromstring(content.data.lstrip())
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"{path} is not valid XML: {error}.") from error
    labels = root.findall(".//{*}label")
    if not labels or not all(label.get("name") for label in labels):
        raise InputError(f'{path} must list the labels as <label name="..."/> elements.')
    return labels
