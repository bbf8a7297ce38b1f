"""The errors that reach a caller. The web's own faults are values, not errors."""

from collections.abc import Iterable


class SwarmError(Exception):
    """The job cannot go on. The message is one line, and names the remedy."""


class UsageError(SwarmError, ValueError):
    """The caller asked for something that cannot be done as it was put."""


def nearest(word: str, choices: Iterable[str]) -> str | None:
    """The choice that a misspelt word most likely stands for, for a message to name."""
    from difflib import get_close_matches

    return next(iter(get_close_matches(word[:100].lower(), list(choices), n=1)), None)
