"""Failures that a user can act on. Each message is one line: the cause, then the next step."""


class FlopscopeError(Exception):
    """Base of every error that flopscope reports without a traceback."""


class InputError(FlopscopeError):
    """A profile, table or imported file that cannot be used."""


class BackendUnavailable(FlopscopeError):
    """A backend cannot count here."""
