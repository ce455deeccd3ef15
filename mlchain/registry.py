"""Builds a module's public classes from names and plain settings. It imports nothing else."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from types import ModuleType
from typing import Any

from mlchain.errors import InputError


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not one of `known`."""
    choices = sorted(known)
    close = get_close_matches(str(name), choices, 1)
    advice = f"Did you mean {close[0]}?" if close else f"Choose from: {', '.join(choices)}."
    return InputError(f"Unknown {kind} {name!r}. {advice}")


def find(package: ModuleType, name: str | type) -> Any:
    """A public member by name. From Python a class stands for itself, but cannot be saved."""
    if isinstance(name, type):
        return name
    if name not in package.__all__:
        raise unknown(f"member of {package.__name__}", name, package.__all__)
    return getattr(package, name)


def construct(make: Callable[..., Any], settings: Mapping[str, Any], section: str) -> Any:
    """`make(**settings)`, with a clear error for a setting that it lacks or cannot use."""
    parameters = inspect.signature(make).parameters
    if all(parameter.kind != parameter.VAR_KEYWORD for parameter in parameters.values()):
        for key in settings.keys() - parameters.keys():
            raise unknown("option", f"{section}{key}", (f"{section}{p}" for p in parameters))
    try:
        return make(**settings)
    except TypeError as error:
        for key in settings:  # it may have been passed on to another function
            if f"unexpected keyword argument {key!r}" in str(error):
                others = (f"{section}{other}" for other in settings if other != key)
                raise unknown("option", f"{section}{key}", others) from error
        shown = [f"{section}{k}={v}" for k, v in settings.items() if isinstance(v, str)]
        raise InputError(
            f"A setting has the wrong type ({error}). Check {', '.join(shown) or section}"
        ) from error
