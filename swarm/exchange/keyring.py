"""Encrypts the credentials in a program's requests, under a key that no crawl folder holds.

A request waits in the state and may cross agents, so its password cannot stay in memory alone.
If the swarm's secret came from outside the folder, the key is derived from that, and every member
has it. A key derived from the folder's own secret would lie beside the data. In that case it is
derived from the *user's key*, a file in their home that is made when it is first needed.

The cipher is AES-SIV (RFC 5297). It is deterministic, so two requests that are the same still have
the same fingerprint, and nobody without the key can test a guess against that fingerprint.
"""

import fcntl
import os
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from swarm.errors import SwarmError, UsageError
from swarm.exchange.secret import VARIABLE, key_material, secret_in

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESSIV

_SALT = b"swarm credentials 1"
# Some versions of the library refuse to encrypt nothing, so each text begins with this.
_PAD = b"\x01"


class WrongKey(SwarmError):
    """The credentials were encrypted under a key that this agent lacks."""


class Keyring:
    """The keys of one crawl folder. It pickles, and derives each key when it is first needed.

    `has_remote_peers` says that agents elsewhere, which lack the user's key, may join the crawl.
    With no `secret`, it has a random one.
    """

    def __init__(
        self, secret: str = "", secret_is_in_folder: bool = False, has_remote_peers: bool = False
    ) -> None:
        self._secret = secret or secret_in(None).text
        self._secret_is_in_folder = secret_is_in_folder
        self._has_remote_peers = has_remote_peers
        self._keys: dict[str, bytes] = {}  # By the secret that each is derived from.
        self._users_key = ""

    def encrypt(self, plain: bytes) -> str:
        """Returns the credential as text that a header can hold."""
        if self._secret_is_in_folder and self._has_remote_peers:
            raise UsageError(
                "a request with a password or a header of its own is encrypted under the swarm's "
                "secret, which must then be kept apart: move the file `secret` out of the crawl "
                f"folder, and name it in secret_file= or put its text in {VARIABLE}"
            )
        secret = self._load_users_key() if self._secret_is_in_folder else self._secret
        return urlsafe_b64encode(self._cipher(secret).encrypt(_PAD + plain, None)).decode()

    def decrypt(self, text: str) -> bytes:
        """The inverse of `encrypt`. Raises `WrongKey`."""
        from cryptography.exceptions import InvalidTag

        for secret in self._secrets():
            with suppress(InvalidTag, ValueError):
                return self._cipher(secret).decrypt(urlsafe_b64decode(text), None)[len(_PAD) :]
        raise WrongKey(f"neither the swarm's secret nor {users_key_path()} is their key")

    def _secrets(self) -> Iterator[str]:
        """Both are tried, since the secret may have been moved out of the folder between runs."""
        yield self._secret
        with suppress(SwarmError):
            if self._users_key or os.path.lexists(users_key_path()):
                yield self._load_users_key()

    def _cipher(self, secret: str) -> "AESSIV":
        from cryptography.hazmat.primitives.ciphers.aead import AESSIV

        if secret not in self._keys:
            self._keys[secret] = key_material(secret, _SALT)
        return AESSIV(self._keys[secret])

    def _load_users_key(self) -> str:
        if not self._users_key:
            folder = users_key_path().parent
            try:
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                lock = os.open(folder, os.O_RDONLY)
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX)  # Or two programs could each make one.
                    self._users_key = secret_in(folder).text
                finally:
                    os.close(lock)
            except OSError as error:
                raise SwarmError(
                    f"cannot keep the key to a request's credentials in {folder} "
                    f"({error.strerror}): set {VARIABLE}, which then serves as the key"
                ) from None
        return self._users_key


def users_key_path() -> Path:
    state = os.environ.get("XDG_STATE_HOME", "")
    # XDG says to ignore a relative path. The key would be lost with the working directory.
    if not Path(state).is_absolute():
        state = os.path.expanduser("~/.local/state")  # noqa: PTH111
    return Path(state, "swarm", "secret")
