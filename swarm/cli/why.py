"""`swarm why`."""

from argparse import Namespace
from typing import TYPE_CHECKING

from swarm.cli import DONE, output
from swarm.cli.arguments import Parser, add_json, add_swarm, swarm_of

if TYPE_CHECKING:
    from swarm.api.client.why import Explanation

_ROLES = {"page": "linked from", "requisite": "embedded in", "sitemap": "a sitemap of"}


def configure(parser: Parser) -> None:
    parser.add_argument("url", metavar="URL")
    add_swarm(parser)
    add_json(parser)


def run(args: Namespace) -> int:
    output.print_logs()
    told = swarm_of(args).why(args.url)
    if args.json:
        output.show_json(told._asdict())
    else:
        output.show(told.url, *output.table(("", *row) for row in _rows(told) if row[1]))
    return DONE


def _rows(told: "Explanation") -> list[tuple[str, str]]:
    from swarm.cli.summary import remedy

    why, found = ": ".join(filter(None, [told.reason, told.detail])), ""
    if told.outcome == "fetched":
        why = f"HTTP {told.status}"
    elif told.outcome == "unknown":
        why = why or "it is in scope, but no link that was followed so far leads to it"
    if told.role == "seed":
        found = f"by a seed's redirect, from {told.source}" if told.source else "as a seed"
    elif told.role:
        found = f"at depth {told.depth}, {_ROLES[told.role]} {told.source}"
    return [
        ("outcome", ": ".join(filter(None, [told.outcome, why]))),
        ("note", remedy(told.reason)),
        ("found", found),
        ("owner", told.owner and f"agent {told.owner} at {told.owner_address}, {told.owner_state}"),
        ("archived", told.agent and f"by agent {told.agent}, {told.agent_state}"),
    ]
