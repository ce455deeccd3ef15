"""Settings for reading a file. Each is `data.<name>` on the command line."""

from dataclasses import dataclass, fields
from typing import Any

from mlchain.errors import InputError

_COLUMN_LISTS = ("id", "ignore", "text", "category")
_CHOICES = {"decimal": (".", ","), "index_base": (0, 1)}
_CHOICES |= dict.fromkeys(("header", "features", "classes"), (True, False))
_SPELLED = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True)
class ReadOptions:
    """What a file leaves open. None means that the file decides."""

    id: tuple[str, ...] | None = None  # columns carried to the output and never learned from
    ignore: tuple[str, ...] | None = None  # columns left out
    text: tuple[str, ...] | None = None  # columns read as free text
    category: tuple[str, ...] | None = None  # columns read as categories
    tag_separator: str | None = None
    label_names: str | None = None  # a file with one name a line, for labels given as ids
    features: bool | None = None  # false for a training file of labels alone
    header: bool | None = None
    delimiter: str | None = None
    decimal: str | None = None
    date_format: str | None = None  # as for strptime
    encoding: str | None = None
    sheet: str | None = None
    index_base: int | None = None  # the first feature index of a LIBSVM file
    classes: bool | None = None  # set by a multi-class model: one label column is not tags

    @classmethod
    def of(cls, **options: Any) -> "ReadOptions":
        """Check options as users type them: one name for a list, `tab` for a tab."""
        known = [field.name for field in fields(cls)]
        given = {name: value for name, value in options.items() if value is not None}
        for name, value in given.items():
            if name not in known:
                raise InputError(f"Unknown option data.{name}. Choose from: {', '.join(known)}.")
            if name in _COLUMN_LISTS:
                value = tuple(map(str, [value] if isinstance(value, str | int) else value))
            elif name in ("delimiter", "tag_separator", "decimal"):
                value = _SPELLED.get(str(value), str(value))
            elif name not in _CHOICES:
                value = str(value)
            if name in _CHOICES and value not in _CHOICES[name]:
                allowed = " or ".join(map(repr, _CHOICES[name]))
                raise InputError(f"data.{name} must be {allowed}, not {value!r}.")
            given[name] = value
        delimiter = given.get("delimiter", ",")
        if len(delimiter.encode()) != 1 or delimiter in '"\r\n':
            raise InputError(f"data.delimiter must be one plain character, not {delimiter!r}.")
        if given.get("tag_separator") == "":
            raise InputError("data.tag_separator is empty. Give a character, or `space`.")
        return cls(**given)
