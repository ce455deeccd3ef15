"""Let file and column names be typed as they are, whatever Hydra's grammar makes of them."""

import os
import re

from hydra.core.override_parser.types import Quote, QuotedString

_PATHS = re.compile(r"output_dir|model_dir|input|output|data\.(train|test|folder|label_names)")
_LITERALS = re.compile(r"-?[\d.]+|null|true|false", re.IGNORECASE)


def quote_values(arguments: list[str]) -> list[str]:
    sweep = "-m" in arguments or "--multirun" in arguments
    return [_quote_value(argument, sweep) for argument in arguments]


def _quote_value(argument: str, sweep: bool) -> str:
    key, _, value = argument.partition("=")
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


def _quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()
