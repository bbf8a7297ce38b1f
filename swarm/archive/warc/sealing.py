"""Turns an open WARC file into a sealed one, and brings a folder back to its last commit.

A sealed file never changes again, and has its index from the moment it has its name.
Every step here can be done twice, so recovery is the same steps over again.
"""

import mmap
from dataclasses import replace
from pathlib import Path

from swarm.archive.storage.disk import Disk
from swarm.archive.storage.layout import WarcPaths
from swarm.archive.storage.s3 import S3Path
from swarm.archive.storage.sorting import sorted_lines
from swarm.archive.warc import cdxj
from swarm.archive.warc.reader import records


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
    _truncate(disk, paths.open, length)
    lines_length = _end_of_marker(paths.lines, length)
    if lines_length:
        _truncate(disk, paths.lines, lines_length)
    else:
        lines_length = _rebuild_lines(disk, paths, length)
    disk.remove(paths.open_index)
    disk.remove(paths.index)
    return lines_length


def _truncate(disk: Disk, path: Path, size: int) -> None:
    with disk.open(path) as file:
        disk.truncate(file, size)
        disk.sync(file)


def _rebuild_lines(disk: Disk, paths: WarcPaths, length: int) -> int:
    """Writes lost index lines again from the open file's records. Returns their size."""
    with disk.open(paths.lines) as lines:
        disk.truncate(lines, 0)
        for record in records(paths.open):
            if record.is_capture:
                lines.write(cdxj.line_of(replace(record, path=paths.sealed)))
        disk.sync(lines)  # The marker vouches for the lines, so it must not reach the disk first.
        lines.write(commit_marker(length))
        disk.sync(lines)
        return lines.tell()


def _end_of_marker(path: Path, length: int) -> int:
    """Where the lines end that index a file of this length, or 0 if they are not all there."""
    # The search runs backwards, so its time depends on the uncommitted part alone.
    wanted = b"\n" + commit_marker(length)
    if path.exists() and path.stat().st_size:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as lines:
            if (start := lines.rfind(wanted)) >= 0:
                return start + len(wanted)
    return 0
