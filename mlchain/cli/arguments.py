"""Let file, column and label names be typed as they are, whatever Hydra's grammar makes of them."""

import os
import re
from typing import Any
from urllib.parse import quote, unquote

from hydra.core.override_parser.types import Quote, QuotedString

from mlchain.errors import InputError

_PATHS = re.compile(r"output_dir|model_dir|input|output|data\.(train|test|folder|label_names)")
_LITERALS = re.compile(r"-?[\d.]+|null|true|false", re.IGNORECASE)
_NAME = re.compile(r"""\s*('[^']*'|"[^"]*"|[^\[\]{},:]+)""")
_ESCAPED = "%%"


def quote_values(arguments: list[str]) -> list[str]:
    sweep = "-m" in arguments or "--multirun" in arguments
    return [_quote_value(argument, sweep) for argument in arguments]


def _quote_value(argument: str, sweep: bool) -> str:
    key, _, value = argument.partition("=")
    if key == "output_dir" and not value:  # as from a shell variable that is not set
        raise InputError("output_dir is empty. Name a folder.")
    if re.match(r"\+*(rules|decoder)\.\w+=[\[{]", argument) and "${" not in value:
        return f"{key}={_NAME.sub(_escaped, value)}"
    is_path = _PATHS.fullmatch(key.lstrip("+"))
    if not (is_path or key.lstrip("+").startswith("data.")) or value in ("", "null"):
        return argument
    if os.path.exists(os.path.expanduser(value)) and not _LITERALS.fullmatch(value):
        return f"{key}={_quoted(value)}"
    if value[0] in "'\"" or (sweep and "," in value and value[0] != "["):
        return argument
    if not is_path and value[0] + value[-1] == "[]":
        items = [
            item.strip().strip("'\"")
            for item in re.findall(r"\s*'[^']*'|\s*\"[^\"]*\"|[^,]+", value[1:-1])
        ]
        return f"{key}=[{','.join(map(_quoted, items))}]"
    return (
        argument
        if not is_path and _LITERALS.fullmatch(value) and value != "."
        else f"{key}={_quoted(value)}"
    )


def _escaped(found: re.Match[str]) -> str:
    """Hydra takes no quotes around a mapping's keys, so a label's name is percent-encoded."""
    name = found[1].strip()
    if re.fullmatch(r"[\w .+-]*", name, re.ASCII):
        return name
    if len(name) > 1 and name[0] == name[-1] and name[0] in "'\"":
        name = name[1:-1]
    return _ESCAPED + quote(os.fsencode(name), safe="").replace("~", "%7E")


def unescape_names(value: Any) -> Any:
    """Settings with the label names that `quote_values` was given."""
    if isinstance(value, dict):
        return {unescape_names(key): unescape_names(item) for key, item in value.items()}
    if isinstance(value, list):
        return [unescape_names(item) for item in value]
    if isinstance(value, str) and value.startswith(_ESCAPED):
        return unquote(value.removeprefix(_ESCAPED))
    return value


def _quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()
