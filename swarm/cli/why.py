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
    explanation = swarm_of(args).why(args.url)
    if args.json:
        output.show_json(explanation._asdict())
    else:
        output.show(
            explanation.url, *output.table(("", *row) for row in _rows(explanation) if row[1])
        )
    return DONE


def _rows(explanation: "Explanation") -> list[tuple[str, str]]:
    from swarm.cli.summary import remedy

    why = ": ".join(filter(None, [explanation.reason, explanation.detail]))
    if explanation.outcome == "fetched":
        why = f"HTTP {explanation.status}"
    elif explanation.outcome == "unknown":
        why = why or "it is in scope, but no link that was followed so far leads to it"
    found = ""
    if explanation.role == "seed":
        found = (
            f"by a seed's redirect, from {explanation.source}"
            if explanation.source
            else "as a seed"
        )
    elif explanation.role:
        found = f"at depth {explanation.depth}, {_ROLES[explanation.role]} {explanation.source}"
    elif explanation.source:
        found = f"linked from {explanation.source}"
    owner = f"agent {explanation.owner} at {explanation.owner_address}, {explanation.owner_state}"
    archiver = f"by agent {explanation.agent}, {explanation.agent_state}"
    return [
        ("outcome", ": ".join(filter(None, [explanation.outcome, why]))),
        ("note", remedy(explanation.reason)),
        ("found", found),
        ("owner", owner if explanation.owner else ""),
        ("archived", archiver if explanation.agent else ""),
    ]
