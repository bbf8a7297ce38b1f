"""Turns an open WARC file into a sealed one, and brings a folder back to its last commit.

A sealed file never changes again, and has its index from the moment it has its name.
Every step here can be done twice, so recovery is the same steps over again.
"""

import mmap
from pathlib import Path

from swarm.archive.storage.disk import Disk
from swarm.archive.storage.layout import Names
from swarm.archive.storage.s3 import S3Path
from swarm.archive.storage.sorting import sorted_lines
from swarm.errors import SwarmError


def mark(length: int) -> bytes:
    """Follows a batch's index lines and gives the WARC's length then. No key holds a '#'."""
    return b"#%d\n" % length


def seal(disk: Disk, names: Names) -> None:
    if names.open.exists():
        with names.lines.open("rb") as lines, disk.open(names.open_index) as index:
            disk.truncate(index, 0)
            entries = (line for line in lines if line[:1] != b"#")
            index.writelines(sorted_lines(entries, names.folder))
            disk.sync(index)
        disk.reach("index")
        disk.rename(names.open_index, names.index)
        disk.sync_folder(names.folder)
        disk.reach("seal")
        disk.rename(names.open, names.sealed)
        disk.sync_folder(names.folder)
        disk.reach("tidy")
    disk.remove(names.lines)


def write_receipt(disk: Disk, names: Names, place: S3Path) -> None:
    """Records where a sealed file has been uploaded to. From then on it need not be here."""
    new = names.receipt.with_name(names.receipt.name + ".new")
    with disk.open(new) as file:
        disk.truncate(file, 0)
        file.write(f"{place}\n".encode())
        disk.sync(file)
    disk.rename(new, names.receipt)
    disk.sync_folder(names.folder)


def discard(disk: Disk, names: Names) -> None:
    """Removes a file that holds nothing committed."""
    for path in (names.open, names.lines, names.open_index, names.index):
        disk.remove(path)


def cut_back(disk: Disk, names: Names, length: int) -> int:
    """Cuts an open file to `length` and its index lines to match. Returns their size."""
    lines_length = _end_of_mark(names.lines, length)
    for path, size in ((names.open, length), (names.lines, lines_length)):
        with disk.open(path) as file:
            disk.truncate(file, size)
            disk.sync(file)
    disk.remove(names.open_index)
    disk.remove(names.index)
    return lines_length


def _end_of_mark(path: Path, length: int) -> int:
    # From the end, so the time goes with what was uncommitted and not with the file.
    wanted = b"\n" + mark(length)
    if path.exists() and path.stat().st_size:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as lines:
            if (start := lines.rfind(wanted)) >= 0:
                return start + len(wanted)
    raise SwarmError(
        f"{path} lacks index lines that the crawl saved: restore it, or crawl into a new folder."
    )
