"""A crawl folder: a marker, a lock, perhaps the secret, and a sub-folder for each agent.

Nothing is written into a folder that holds anything else and has no marker. Whoever opens an
agent's state holds the lock, and a running crawl lists its agents' addresses in the lock file.
"""

import fcntl
import json
import os
import re
import shutil
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

from swarm.agent.settings import SETUP, Reach
from swarm.api.options import read_options
from swarm.archive.storage.disk import Disk
from swarm.errors import SwarmError, UsageError
from swarm.web.seeds.lists import Seed

FORMAT = 1
MARKER = "swarm.json"
# How long to wait for the lock. A killed crawl's agents, or a `swarm status`, release it sooner.
LOCK_SECONDS = 2.0
_POLL_SECONDS = 0.05

_AGENT = re.compile(r"agent-([1-9][0-9]{0,3})")
# A folder with only these counts as empty: a killed start leaves them, or the system adds them.
_HARMLESS = re.compile(r"lock|secret|\.secret.*|swarm\.json\.new|lost\+found|\.DS_Store")


class InUse(SwarmError):
    """Another process holds the folder."""


class Marker(NamedTuple):
    """The contents of `swarm.json`."""

    setup: dict[str, Any]  # The options of `Setup` that the folder remembers.
    secret_supplied: bool  # The secret came from outside the folder.


class Folder:
    """An open crawl folder. It takes the lock when it is made, and frees it when its block ends.

    Unless it is opened `to_write`, the folder may be one that this user can only read.
    """

    def __init__(
        self, path: Path, *, create: bool, wait_seconds: float = LOCK_SECONDS, to_write: bool = True
    ) -> None:
        self.path = path.absolute()
        self._name = path  # As the user wrote it, for messages.
        try:
            found = {entry.name for entry in path.iterdir()} if os.path.lexists(path) else set()
            self._check(found, create)
            # `undo` needs to know which folders we create, and which files were there before.
            self._made = [each for each in (self.path, *self.path.parents) if not each.exists()]
            path.mkdir(parents=True, exist_ok=True)
            lock = path / "lock" if "lock" in found else path
            self.is_read_only = not (to_write or os.access(lock, os.W_OK))
            if self.is_read_only:
                self.lock = os.open(lock, os.O_RDONLY)
            else:
                self.lock = os.open(path / "lock", os.O_RDWR | os.O_CREAT, 0o666)
        except OSError as error:
            raise UsageError(f"cannot use {path} as a crawl folder: {error.strerror}") from None
        try:
            self._take_lock(wait_seconds)
            self._found = {entry.name for entry in path.iterdir()} - {"lock"} | found
            marker = read_marker(path)
            self.remembered = marker.setup
            self.secret_supplied = marker.secret_supplied
            if not self.is_read_only:
                self.publish_addresses([])
        except BaseException:
            os.close(self.lock)
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        # Closing is not enough, since a process that the program has forked shares the lock.
        fcntl.flock(self.lock, fcntl.LOCK_UN)
        os.close(self.lock)

    def agent(self, number: int) -> Path:
        return self.path / f"agent-{number}"

    def agents(self) -> dict[int, Path]:
        """Returns the agents' sub-folders that exist, in the order of their numbers."""
        matches = (_AGENT.fullmatch(entry.name) for entry in self.path.iterdir())
        numbers = sorted(int(match[1]) for match in matches if match)
        return {number: self.agent(number) for number in numbers}

    def remember(self, setup: Mapping[str, Any], secret_supplied: bool) -> None:
        """Replaces the marker atomically, with those options that outlast a run."""
        kept = {name: value for name, value in setup.items() if SETUP[name].reach is Reach.FOLDER}
        marker = {"format": FORMAT, "setup": kept, "secret_supplied": secret_supplied}
        disk = Disk()
        new = self.path / f"{MARKER}.new"
        with new.open("wb") as file:
            file.write(json.dumps(marker, indent=2).encode() + b"\n")
            disk.sync(file)
        disk.rename(new, self.path / MARKER)
        disk.sync_folder(self.path)

    def publish_addresses(self, addresses: list[str]) -> None:
        """Writes into the lock file where the agents listen. `running_at` reads it."""
        data = json.dumps(addresses).encode()
        os.pwrite(self.lock, data, 0)
        os.ftruncate(self.lock, len(data))

    def keep_seeds(self, seeds: Iterable[Seed]) -> None:
        """Saves seeds for the next start, when no agent is running to take them."""
        (self.path / "added-seeds").touch(mode=0o600)  # It may hold a program's own data.
        with (self.path / "added-seeds").open("ab") as file:
            for seed in seeds:
                file.write(b"\n" + json.dumps(seed, default=bytes.hex).encode())
            Disk().sync(file)

    def kept_seeds(self) -> list[Seed]:
        seeds = []
        with suppress(FileNotFoundError), (self.path / "added-seeds").open("rb") as lines:
            for line in lines:
                with suppress(ValueError):  # A crash tore the line before its caller was answered.
                    seed = Seed(*json.loads(line))
                    request, data = (bytes.fromhex(str(x or "")) for x in (seed.request, seed.data))
                    seeds.append(seed._replace(request=request, data=data))
        return seeds

    def drop_seeds(self) -> None:
        (self.path / "added-seeds").unlink(missing_ok=True)

    def undo(self, keep_agents: bool) -> None:
        """After a start that failed, puts the folder back as it was found."""
        if MARKER in self._found:
            self.remember(self.remembered, self.secret_supplied)
        if keep_agents:
            return
        for path in self.agents().values():
            if path.name not in self._found:
                shutil.rmtree(path)
        for name in {"secret", MARKER, "lock"} - self._found:
            (self.path / name).unlink(missing_ok=True)
        with suppress(OSError):
            for path in self._made:
                path.rmdir()

    def _check(self, found: set[str], create: bool) -> None:
        """Refuses a folder that holds no crawl, unless it is empty and we may `create` one."""
        if MARKER in found:
            read_marker(self._name)
            return
        if not create:
            raise UsageError(f"{self._name} holds no crawl: name the crawl's folder with --out")
        if foreign := sorted(name for name in found if not _HARMLESS.fullmatch(name)):
            raise UsageError(
                f"{self._name} is no crawl folder, and holds other files such as {foreign[0]!r}: "
                "give --out a new or empty one"
            )
        if "lock" in found and (self.path / "lock").read_bytes() not in (b"", b"[]"):
            raise UsageError(f"{self._name} is another program's: give --out a new or empty folder")

    def _take_lock(self, wait_seconds: float) -> None:
        give_up_at = time.monotonic() + wait_seconds
        while True:
            with suppress(BlockingIOError):
                return fcntl.flock(self.lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if time.monotonic() >= give_up_at:
                raise InUse(f"{self._name} is in use: stop that crawl, or give --out another")
            time.sleep(_POLL_SECONDS)


def read_marker(folder: Path) -> Marker:
    """Reads a folder's marker, which needs no lock. A missing one reads as empty."""
    try:
        marker = json.loads((folder / MARKER).read_bytes())
        if marker["format"] != FORMAT:
            raise SwarmError(
                f"{folder} is a crawl folder of format {marker['format']!r}, and this "
                f"release reads format {FORMAT}: upgrade Swarm"
            )
        setup = {name: marker["setup"][name] for name in SETUP if name in marker["setup"]}
        return Marker(read_options(setup), bool(marker["secret_supplied"]))
    except FileNotFoundError:
        return Marker({}, secret_supplied=False)
    except (ValueError, LookupError, TypeError):
        raise UsageError(
            f"{folder / MARKER} is damaged or another program's: restore it, or use another folder"
        ) from None


def running_at(path: Path) -> list[str]:
    """Returns the addresses of the agents in a locked folder. There are none while it starts."""
    try:
        return [str(address) for address in json.loads((path / "lock").read_bytes())]
    except (FileNotFoundError, ValueError):
        return []
