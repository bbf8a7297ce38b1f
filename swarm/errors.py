"""The errors that reach a caller. The web's own faults are values, not errors."""


class SwarmError(Exception):
    """The job cannot go on. The message is one line, and names the remedy."""


class UsageError(SwarmError, ValueError):
    """The caller asked for something that cannot be done as it was put."""
