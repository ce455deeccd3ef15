"""The error that a user can fix."""


class InputError(ValueError):
    """Bad data or settings. The message says what to change; the command line prints it alone."""
