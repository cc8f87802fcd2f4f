"""Defines the errors whose text is for the user: what went wrong, where, and what to do."""


class WatcherdError(Exception):
    """An operation failed. The programs print the text and exit 1."""


class UsageError(WatcherdError):
    """The request itself is wrong. The programs print the text and exit 2."""


class ConfigError(UsageError):
    """The config file is wrong."""


class ForbiddenError(WatcherdError):
    """The role of whoever asked does not allow it."""


def crash_text(error: BaseException) -> str:
    """Describes an unexpected error by type alone, as its text may hold a secret or hit data."""
    return f"watcherd failed unexpectedly ({type(error).__name__}). Its log has a trace."
