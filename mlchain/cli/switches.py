"""Options that are true or false. To Hydra, `overwrite=no` is a string, which counts as true."""

import re
from pathlib import Path

from mlchain.config_folder import CONFIGS
from mlchain.errors import InputError

_MEANINGS = dict.fromkeys(("true", "yes", "y", "on", "1"), "true")
_MEANINGS |= dict.fromkeys(("false", "no", "n", "off", "0"), "false")
_THIRD_VALUES = {"given": {"positive": "positive"}}


def spell_switch(command: str, argument: str) -> str:
    """The argument, with `true` or `false` for a switch's other spellings. Refuses the rest."""
    key, equals, value = argument.partition("=")
    name = key.lstrip("+")
    if not equals or "${" in value or not _is_switch(command, name):
        return argument
    third = _THIRD_VALUES.get(name, {})
    meanings = _MEANINGS | third
    words = [word.strip(" '\"").lower() for word in value.split(",")]  # several, in a sweep
    if not set(words) <= set(meanings):
        choices = ", ".join(("true", *third))
        raise InputError(f"{name} must be {choices} or false, not {value!r}.")
    return f"{key}={','.join(meanings[word] for word in words)}"


def _is_switch(command: str, name: str) -> bool:
    """Whether its default is true or false, in the command's config or in one of its group."""
    group, _, option = name.rpartition(".")
    if not re.fullmatch(r"(\w+\.)?\w+", name):
        return False
    files: list[Path] = [*CONFIGS.glob(f"{group}/*.yaml" if group else f"{command}.yaml")]
    default = re.compile(rf"^ {{0,2}}{option}: (true|false)\b", re.MULTILINE)
    return any(default.search(file.read_text(encoding="utf-8")) for file in files)
