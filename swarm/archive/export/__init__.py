"""Turns an archive into other formats.

Each format has a module of its name, whose `write` returns the number of things that it wrote.
The other modules serve the formats:

    texts        which pages the text exports have
    duplicates   finds texts that repeat an earlier one
    derived      what WET and WAT share
    url_paths    gives each URL a path of its own in a folder tree
    wacz_index   the index of a WACZ file

It may import `collection` and all below it, but not `profiling` or `search`.
"""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from swarm.errors import UsageError

if TYPE_CHECKING:
    from swarm.archive.collection import Collection


class ExportFormat(NamedTuple):
    """What the command line needs to know of a format before its module is imported."""

    thing: str  # What `write` counts, such as "page".
    default_name: str | None  # None for text, which goes to standard output.
    streams: bool  # `write` takes an open file, and not a path to make.
    is_folder: bool = False
    is_text: bool = False  # `write` takes `dedupe`.


FORMATS = {
    "wet": ExportFormat("page", "export.warc.wet.gz", streams=True, is_text=True),
    "wat": ExportFormat("record", "export.warc.wat.gz", streams=True),
    "cdxj": ExportFormat("capture", None, streams=True),
    "jsonl": ExportFormat("capture", None, streams=True, is_text=True),
    "markdown": ExportFormat(
        "page", "export-markdown", streams=False, is_folder=True, is_text=True
    ),
    "wacz": ExportFormat("capture", "export.wacz", streams=False),
    "files": ExportFormat("file", "export-files", streams=False, is_folder=True),
    "site": ExportFormat("file", "export-site", streams=False, is_folder=True),
    "parquet": ExportFormat("capture", "export-parquet", streams=False, is_folder=True),
}


def export(
    name: str, archive: "Collection", out: Path | str | BinaryIO, *, dedupe: bool = False
) -> int:
    """Writes the archive in the format `name`, and returns the number of things written.

    A path must not exist yet, and appears only once it is whole. With `dedupe`, a text format
    leaves out each page whose main content repeats, or nearly repeats, that of another.
    """
    from swarm.archive.storage.outputs import new_file, work_folder

    if name not in FORMATS:
        raise UsageError(f"{name!r} is no format: choose from {', '.join(FORMATS)}.")
    if dedupe and not FORMATS[name].is_text:
        names = ", ".join(each for each in FORMATS if FORMATS[each].is_text)
        raise UsageError(f"--dedupe is for the text formats: {names}.")
    write: Callable[..., int] = import_module(f"{__name__}.{name}").write
    if dedupe:
        write = partial(write, dedupe=True)
    if not isinstance(out, Path | str):
        if not FORMATS[name].streams:
            raise UsageError(f"{name} cannot go to a stream: name a place with --out.")
        return write(archive, out)
    with work_folder(Path(out), FORMATS[name].is_folder) as folder:
        if not FORMATS[name].streams:
            return write(archive, folder / "result")
        with new_file(folder / "result") as file:
            return write(archive, file)
