"""`swarm verify`."""

from argparse import Namespace
from dataclasses import asdict

from swarm.cli import DONE, FAILED, output
from swarm.cli.arguments import Parser, add_json, add_paths
from swarm.cli.output import count
from swarm.errors import UsageError


def configure(parser: Parser) -> None:
    add_paths(parser)
    add_json(parser)


def run(args: Namespace) -> int:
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
