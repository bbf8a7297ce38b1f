"""Reads a small file that the user names, which may be a pipe or have no end."""

from pathlib import Path

from swarm.errors import UsageError


def read_small(path: Path, what: str, most_bytes: int, remedy: str) -> bytes:
    """Returns the file's bytes, or raises `UsageError` if it is unreadable or too large.

    `what` names the file in the first message, and `remedy` ends the second.
    """
    try:
        with path.open("rb") as file:
            data = file.read(most_bytes + 1)
    except OSError as error:
        raise UsageError(f"cannot read {what} {path}: {error.strerror}") from None
    if len(data) > most_bytes:
        size = f"{most_bytes // 2**20} MiB" if most_bytes >= 2**20 else f"{most_bytes // 2**10} KiB"
        raise UsageError(f"{path} is over {size}: {remedy}")
    return data
