"""`swarm verify`."""

import time
from argparse import Namespace
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from swarm.cli import DONE, FAILED, output
from swarm.cli.arguments import Parser, add_json, add_paths
from swarm.cli.output import count
from swarm.cli.reading import URL_HELP, exit_code
from swarm.errors import SwarmError, UsageError

if TYPE_CHECKING:
    from swarm.archive.collection import Collection
    from swarm.archive.replay.check import ReplayResult
    from swarm.archive.warc.record import ArchiveFault

PROGRESS_SECONDS = 10
_REPLAY_OPTIONS = ("url", "as_of", "html", "browser", "no_browser_sandbox")


def configure(parser: Parser) -> None:
    add_paths(parser)
    add_json(parser)
    add = parser.add_argument_group("replay").add_argument
    add(
        "--replay",
        action="store_true",
        help="Open each page in a browser from the archive alone, and list what it lacks.",
    )
    add("--url", help=f"The pages to open. {URL_HELP}")
    add("--as-of", metavar="DATE", help="Open the pages as they stood then. Default: now.")
    add("--html", type=Path, metavar="FILE", help="Write a report.")
    add("--browser", type=Path, metavar="PATH", help="A Chromium or Chrome. Default: any found.")
    add(
        "--no-browser-sandbox",
        action="store_true",
        help="Run the browser without its sandbox. Only for pages that you trust.",
    )


def run(args: Namespace) -> int:
    if args.replay:
        return _check_replay(args)
    for name in _REPLAY_OPTIONS:
        if getattr(args, name):
            raise UsageError(f"--{name.replace('_', '-')} needs --replay")
    return _check_files(args)


def _check_files(args: Namespace) -> int:
    from swarm.archive.warc.verify import verify

    report = verify(args.paths)
    if report.clean and not report.files:
        raise UsageError(f"there is no WARC or ARC file in {', '.join(map(str, args.paths))}")
    if args.json:
        faults = [fault._asdict() for fault in report.faults]
        output.show_json(asdict(report) | {"clean": report.clean, "faults": faults})
    else:
        output.show(*map(str, report.faults))
        output.show(
            f"{count(report.files, 'file')}, {count(report.records, 'record')}, "
            f"{count(report.captures, 'capture')}, {count(report.digests, 'digest')}: "
            f"{'no faults' if report.clean else count(report.fault_count, 'fault')}."
        )
        if report.open_files:
            output.show(
                f"Still open: {count(report.open_files, 'file')}, which the crawl seals "
                "when it next stops."
            )
        if report.unindexed_files:
            output.show(f"With no index to check: {count(report.unindexed_files, 'file')}.")
    return DONE if report.clean else FAILED


def _check_replay(args: Namespace) -> int:
    from swarm.archive.collection import open
    from swarm.archive.replay import views
    from swarm.archive.storage.outputs import new_file

    faults = 0

    def on_fault(fault: "ArchiveFault") -> None:
        nonlocal faults
        faults += 1
        output.say(f"swarm: {fault}")

    with ExitStack() as stack:
        # Opened first, so that a bad name does not come to light after hours of work.
        report = stack.enter_context(new_file(args.html)) if args.html else None
        archive = open(args.paths, on_fault=on_fault).select(args.url, args.as_of)
        result = _replay(archive, args)
        if not result.pages:
            which = "that --url and --as-of choose " if args.url or args.as_of else ""
            raise SwarmError(f"the archive has no HTML page {which}to open: see `swarm ls`")
        result.faults = faults
        if report:
            report.write(views.html(result).encode("utf-8", "replace"))
    if args.json:
        output.show_json(views.as_json(result))
    else:
        for line in views.lines(result):
            output.show(line)
    return exit_code(archive) if result.clean else FAILED


def _replay(archive: "Collection", args: Namespace) -> "ReplayResult":
    import trio

    from swarm.archive.replay.check import check
    from swarm.browser.browser import NoSandbox
    from swarm.browser.process import find_browser

    program = args.browser or find_browser()
    if program is None:
        raise SwarmError(
            "--replay needs Chromium or Chrome: install one, or name it with --browser"
        )
    said_at = time.monotonic()

    def on_progress(result: "ReplayResult") -> None:
        nonlocal said_at
        if time.monotonic() > said_at + PROGRESS_SECONDS:
            said_at = time.monotonic()
            output.say(f"{count(result.pages, 'page')} opened, {result.whole_pages:,} whole")

    try:
        return trio.run(check, archive, program, not args.no_browser_sandbox, on_progress)
    except NoSandbox as error:
        raise SwarmError(f"{error}: if you trust the pages, add --no-browser-sandbox") from None
