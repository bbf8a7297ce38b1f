"""The images, fonts and further sheets that a style sheet needs."""

from swarm.web.extract.css import css_references
from swarm.web.extract.formats.source import Source
from swarm.web.extract.references import Kind, References


def read(source: Source, found: References) -> None:
    _, sheet = source.decode()
    found.add((reference, Kind.REQUISITE) for reference in css_references(sheet))
