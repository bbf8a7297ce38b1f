"""The swarm's shared secret: where it comes from, and the CURVE keys that it stands for."""

import hashlib
import os
import secrets
import tempfile
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path

import webencodings
import zmq
from zmq.utils import z85

from swarm.errors import SwarmError, UsageError
from swarm.userfiles import read_small

VARIABLE = "SWARM_SECRET"
# A captured handshake can be guessed against offline.
MIN_SECRET_CHARS = 16
# Anything longer is some other file, named by mistake.
MAX_SECRET_FILE_BYTES = 4096

# 16 MB and some 50 ms a guess. Every agent pays it once, and so does each `swarm status`.
_SCRYPT_COST = 2**14
# Fixed, since agents share nothing but the secret before they meet.
_SALT = b"swarm link keys 1"


@dataclass(frozen=True)
class Secret:
    """The swarm's secret, as it was found or made."""

    text: str = field(repr=False)
    made: bool = False
    """True if it is new, so that the user has yet to be told where it is."""


@dataclass(frozen=True, repr=False)
class Keys:
    """The two CURVE key pairs that are derived from the secret.

    Every member holds both, so each end of a connection proves the secret to the other.
    """

    server_public: bytes
    server_secret: bytes
    client_public: bytes
    client_secret: bytes


def derive_keys(secret: str) -> Keys:
    material = key_material(secret, _SALT)
    server, client = z85.encode(material[:32]), z85.encode(material[32:])
    return Keys(zmq.curve_public(server), server, zmq.curve_public(client), client)


def key_material(secret: str, salt: bytes) -> bytes:
    """Derives 64 bytes from a secret. Each use has a salt of its own."""
    password = _checked(secret, "the secret").encode(errors="surrogateescape")
    return hashlib.scrypt(password, salt=salt, n=_SCRYPT_COST, r=8, p=1, dklen=64)


def load_secret(secret_file: Path | None, folder: Path | None, joining: bool) -> Secret:
    """The first of `secret_file`, the environment and `folder/secret`; else a new one, kept there.

    `joining` means that the swarm exists already, so a new secret would be of no use. A secret
    that the user supplies is never copied into the folder.
    """
    if secret_file is not None:
        return Secret(_read(secret_file))
    if supplied := os.environ.get(VARIABLE):
        return Secret(_checked(supplied, VARIABLE))
    if joining and not (folder and os.path.lexists(folder / "secret")):
        raise UsageError(
            f"the swarm's secret is needed: set {VARIABLE}, or give --secret-file a copy of "
            "the file `secret` from the first agent's folder"
        )
    return secret_in(folder)


def secret_in(folder: Path | None) -> Secret:
    """The folder's file `secret`, which is made if need be. With no folder, it is a new one."""
    if folder is not None and os.path.lexists(folder / "secret"):
        return Secret(_read(folder / "secret"))
    text = secrets.token_hex(24)
    if folder is not None:
        _save(text, folder)
    return Secret(text, made=True)


def _checked(secret: str, source: str) -> str:
    secret = unicodedata.normalize("NFC", secret.strip())
    if len(secret) < MIN_SECRET_CHARS:
        raise UsageError(
            f"{source} is too short: it needs at least {MIN_SECRET_CHARS} characters, "
            "such as `openssl rand -hex 24` prints"
        )
    return secret


def _read(path: Path) -> str:
    remedy = "a secret file holds one line of UTF-8 text"
    content = read_small(path.expanduser(), "the secret from", MAX_SECRET_FILE_BYTES, remedy)
    text, _ = webencodings.decode(content, "utf-8")
    lines = [line for raw in text.splitlines() if (line := raw.strip(" \t\xa0\x1a\ufeff"))]
    if len(lines) > 1:
        lines = [line for line in lines if not line.startswith("#")]
    if len(lines) > 1 or "\ufffd" in text or "\0" in text:
        raise UsageError(f"{path} is no secret: {remedy}")
    line = lines[0] if lines else ""
    # Taking such a line as it stands would make a secret that no peer has, and not say why.
    if VARIABLE in line:
        raise UsageError(f"{path} is no secret: it should hold the value of {VARIABLE} alone")
    return _checked(line, f"the secret in {path}")


def _save(text: str, folder: Path) -> None:
    """Whole or not at all, and never readable by others: a temporary file has mode 0600."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=folder, prefix=".secret", delete=False) as file:
            file.write(text + "\n")
            file.flush()
            os.fsync(file.fileno())
        Path(file.name).replace(folder / "secret")
    except OSError as error:
        raise SwarmError(f"cannot save the secret in {folder}: {error.strerror}") from None
