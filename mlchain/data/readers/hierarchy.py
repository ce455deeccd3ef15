"""A file of labels' parents and children."""

import os
from collections import Counter
from typing import Any

import yaml

from mlchain.data.readers.content import load
from mlchain.data.readers.labels import is_mulan_file, mulan_hierarchy
from mlchain.errors import InputError

# JSON is YAML, and this loader keeps a name such as 010 or no as it was typed.
_LOADER: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


def read_hierarchy(file: str | os.PathLike[str]) -> dict[str, Any]:
    """`{parent: [child, ...]}` from JSON, YAML or Mulan's XML."""
    path = str(file)
    return mulan_hierarchy(path) if is_mulan_file(path) else _entries(path)


def _entries(path: str) -> dict[str, Any]:
    try:
        loader = _LOADER(load(path).text())
        root = loader.get_single_node()  # it still has the repeated keys
        entries = root and loader.construct_document(root)
    except yaml.YAMLError as error:
        raise InputError(f"Cannot read the hierarchy in {path}: {error}") from error
    if not isinstance(entries, dict):
        raise InputError(f"Write the hierarchy in {path} as {{parent: [child, ...]}}.")
    if len(entries) < len(root.value):
        name = Counter(key.value for key, _ in root.value).most_common(1)[0][0]
        raise InputError(f"{path} has several entries for {name!r}. List its children in one.")
    return {parent: children or [] for parent, children in entries.items()}
