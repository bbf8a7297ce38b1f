"""Turns an open WARC file into a sealed one, and brings a folder back to its last commit.

A sealed file never changes again, and has its index from the moment it has its name.
Every step here can be done twice, so recovery is the same steps over again.
"""

import mmap
from pathlib import Path

from swarm.archive.storage.disk import Disk
from swarm.archive.storage.layout import WarcPaths
from swarm.archive.storage.s3 import S3Path
from swarm.archive.storage.sorting import sorted_lines
from swarm.errors import SwarmError


def commit_marker(length: int) -> bytes:
    """The line that follows a batch's index lines, and gives the WARC file's length then.

    It cannot be mistaken for an index line, since no SURT key holds a '#'.
    """
    return b"#%d\n" % length


def seal(disk: Disk, paths: WarcPaths) -> None:
    """Sorts the file's index and puts it in place, then gives the file its final name."""
    if paths.open.exists():
        with paths.lines.open("rb") as lines, disk.open(paths.open_index) as index:
            disk.truncate(index, 0)
            entries = (line for line in lines if line[:1] != b"#")
            index.writelines(sorted_lines(entries, paths.folder))
            disk.sync(index)
        disk.reach("index")
        disk.rename(paths.open_index, paths.index)
        disk.sync_folder(paths.folder)
        disk.reach("seal")
        disk.rename(paths.open, paths.sealed)
        disk.sync_folder(paths.folder)
        disk.reach("tidy")
    disk.remove(paths.lines)


def write_receipt(disk: Disk, paths: WarcPaths, place: S3Path) -> None:
    """Records where a sealed file has been uploaded to. From then on it need not be here."""
    new = paths.receipt.with_name(paths.receipt.name + ".new")
    with disk.open(new) as file:
        disk.truncate(file, 0)
        file.write(f"{place}\n".encode())
        disk.sync(file)
    disk.rename(new, paths.receipt)
    disk.sync_folder(paths.folder)


def discard(disk: Disk, paths: WarcPaths) -> None:
    """Removes a file that holds nothing committed."""
    for path in (paths.open, paths.lines, paths.open_index, paths.index):
        disk.remove(path)


def truncate_to_commit(disk: Disk, paths: WarcPaths, length: int) -> int:
    """Cuts an open file to `length` and its index lines to match. Returns their size."""
    lines_length = _end_of_marker(paths.lines, length)
    for path, size in ((paths.open, length), (paths.lines, lines_length)):
        with disk.open(path) as file:
            disk.truncate(file, size)
            disk.sync(file)
    disk.remove(paths.open_index)
    disk.remove(paths.index)
    return lines_length


def _end_of_marker(path: Path, length: int) -> int:
    # The search runs backwards, so its time depends on the uncommitted part alone.
    wanted = b"\n" + commit_marker(length)
    if path.exists() and path.stat().st_size:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as lines:
            if (start := lines.rfind(wanted)) >= 0:
                return start + len(wanted)
    raise SwarmError(
        f"{path} lacks index lines that the crawl saved: restore it, or crawl into a new folder."
    )
