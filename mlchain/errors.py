"""The error that a user can fix."""


class InputError(ValueError):
    """Bad data or settings. The message says what to change; the command line prints it alone."""


def check_count(
    name: str, value: object, least: int = 1, most: int = 2**31, optional: bool = False
) -> None:
    """Refuse a setting that is not a whole number in its range."""
    if value is None and optional:
        return
    if isinstance(value, bool) or not hasattr(value, "__index__") or not least <= value <= most:  # type: ignore[operator]
        raise InputError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}.")


def check_switch(name: str, value: object) -> None:
    if value not in (True, False):
        raise InputError(f"{name} must be true or false, not {value!r}.")
