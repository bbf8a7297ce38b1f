"""The metadata records in which a crawl tells a reader what its captures do not show.

Each has a few WARC fields as its block. Their names and values are part of the stored format.
"""

from typing import NamedTuple

from swarm.archive.warc.record import WarcRecord

Fields = list[tuple[str, str]]

# The target of a note that is about no URL.
ROUND_URI = "urn:swarm:round"
# No note comes near this, even one that names a thousand agents.
_MAX_NOTE_BYTES = 2**16


class Barred(NamedTuple):
    """A page that robots.txt now keeps the crawl from."""

    url: str

    def fields(self) -> Fields:
        return [("not-fetched", "robots.txt")]


class Named(NamedTuple):
    """A URL that was captured as a link, and has since become a seed or a program's request."""

    url: str

    def fields(self) -> Fields:
        return [("wanted", "by name")]


class RoundEnd(NamedTuple):
    """One agent's word that a recrawl has run to its end. Each of the `agents` writes one."""

    round: str  # The crawl and the number of the recrawl.
    agents: tuple[str, ...]
    former_agents: tuple[str, ...] = ()  # They have left the crawl, and their captures are its own.

    @property
    def crawl(self) -> str:
        return self.round.rpartition(" ")[0]

    @property
    def url(self) -> str:
        return ROUND_URI

    def fields(self) -> Fields:
        fields = [("finished-round", self.round), ("agents", " ".join(self.agents))]
        if self.former_agents:
            fields.append(("former-agents", " ".join(self.former_agents)))
        return fields


Note = Barred | Named | RoundEnd


def read(record: WarcRecord) -> Note | None:
    """The note that a record holds, if it is one of these."""
    if record.kind != "metadata" or len(record.body) > _MAX_NOTE_BYTES:
        return None
    lines = (line.partition(": ") for line in record.body.read().decode("latin-1").splitlines())
    fields = {name: value for name, _, value in lines}
    if record.url == ROUND_URI and fields.keys() >= {"finished-round", "agents"}:
        former = tuple(fields.get("former-agents", "").split())
        return RoundEnd(fields["finished-round"], tuple(fields["agents"].split()), former)
    about_url: list[Note] = [Barred(record.url), Named(record.url)]
    return next((note for note in about_url if dict(note.fields()) == fields), None)
