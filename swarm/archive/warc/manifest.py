"""The list of the files that an agent has sealed, by which one that has gone is noticed.

It lies beside them as `AGENT.manifest`, with a file's name on each line. It is only appended to: a
file that the user has given up gets a second line, which ends in " lost". It holds nothing that the
agent's state lacks but the labels, so a manifest that is itself lost is written again.
"""

import re
from collections.abc import Collection, Iterable
from pathlib import Path

from swarm.archive.storage.disk import Disk
from swarm.archive.storage.layout import agent_files, index_path

SUFFIX = ".manifest"


class Manifest:
    """One agent's manifest. Every method blocks on the disk."""

    def __init__(self, folder: Path, agent: str) -> None:
        self.folder = folder
        self.agent = agent
        self._path = folder / f"{agent}{SUFFIX}"
        self._line = re.compile(rf"([\w.*-]*{re.escape(agent)}-([0-9]{{5,}})\.warc\.gz)( lost)?")

    @classmethod
    def all_below(cls, folder: Path) -> list["Manifest"]:
        paths = sorted(path for path in folder.rglob(f"*{SUFFIX}") if path.is_file())
        return [cls(path.parent, path.stem) for path in paths]

    def read(self) -> dict[int, str | None]:
        """By serial number, the name of each file, or None if it has been given up."""
        try:
            lines = self._path.read_text("ascii", errors="replace").splitlines()
        except FileNotFoundError:
            return {}
        matches = filter(None, map(self._line.fullmatch, lines))  # A crash may have torn a line.
        return {int(match[2]): None if match[3] else match[1] for match in matches}

    def missing(self) -> dict[int, str]:
        """The files that are neither here, nor uploaded, nor given up."""
        listed = self.read()
        if not listed:
            return {}
        files = agent_files(self.folder, self.agent)
        here = {serial for serial, paths in files.items() if paths.has_records()}
        return {serial: name for serial, name in listed.items() if name and serial not in here}

    def add(self, disk: Disk, names: Iterable[str]) -> None:
        if text := "".join(f"{name}\n" for name in names):
            ends_torn = self._path.exists() and self._path.read_bytes()[-1:] not in (b"", b"\n")
            with disk.open(self._path) as file:
                file.write(f"\n{text}".encode() if ends_torn else text.encode())
                disk.sync(file)
            disk.sync_folder(self.folder)

    def give_up(self, disk: Disk, names: Collection[str]) -> None:
        """Marks the files as lost, and removes any index that would still point into them."""
        for name in names:
            disk.remove(index_path(self.folder / name))
        self.add(disk, (f"{name} lost" for name in names))
