"""What each WARC file says of the crawl that made it, and what the file is called."""

import json
from collections.abc import Iterable
from itertools import islice

from swarm.agent.settings import SHARED, VERSION, Settings
from swarm.archive.storage.layout import DEFAULT_NAME
from swarm.archive.warc.writer import FilePlan

# Every file repeats the list, and a crawl may have millions. A seed's own capture is marked too.
MAX_LISTED_SEEDS = 1000

# No secret is among the shared options. These two say where the operator's own systems are.
_PRIVATE_OPTIONS = {"upload", "allow_private"}


def file_plan(settings: Settings, seeds: Iterable[str], rotate_bytes: int | None) -> FilePlan:
    """The plan of the next file. `rotate_bytes` overrides `--warc-size`."""
    options = {name: getattr(settings, name) for name in sorted(SHARED - _PRIVATE_OPTIONS)}
    fields = {
        "software": f"Swarm/{VERSION}",
        "isPartOf": settings.name,
        "robots": settings.robots,
        "http-header-user-agent": settings.full_user_agent,
        "operator": settings.contact,
        "scope": settings.scope,
        "settings": json.dumps(options),
    }
    fields |= dict(field.split("=", 1) for field in settings.warcinfo)
    warcinfo = [(name, value) for name, value in fields.items() if value is not None]
    listed = list(islice(seeds, MAX_LISTED_SEEDS + 1))
    warcinfo += [("seed", url) for url in listed[:MAX_LISTED_SEEDS]]
    if len(listed) > MAX_LISTED_SEEDS:
        warcinfo.append(("seeds-omitted", "true"))
    return FilePlan(settings.name or DEFAULT_NAME, rotate_bytes or settings.warc_size, warcinfo)
