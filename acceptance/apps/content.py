"""The articles, pictures and documents that fill both wikis."""

from random import Random
from typing import NamedTuple

from PIL import Image

# The last three are there because their URLs need escaping.
TITLES = [
    "Harbour", "Lighthouse", "Ferry", "Shipyard", "Fish market", "Tide tables", "Old town",
    "History", "Salt marsh", "Café culture", "Ropes & knots", "Маяк",
]  # fmt: skip
WORDS = (
    "anchor ballast beacon berth boat bridge buoy cargo channel chart coast crane crew current "
    "deck dock estuary fog freight gull herring hull island jetty keel mast net oar pier pilot "
    "quay reef river rudder sail sand shore storm timber voyage warehouse wave wharf wind"
)


class Topic(NamedTuple):
    """An article before it is put in a wiki's markup."""

    title: str
    sentence: str
    paragraphs: list[str]
    links: list[str]
    picture: str
    attachment: str | None


def topics(attachment_suffix):
    """Returns the articles. Each links the next, so that all can be reached from the first."""
    result = []
    for number, title in enumerate(TITLES):
        result.append(
            Topic(
                title,
                sentence=f"This is entry {number + 101} of the town guide.",
                paragraphs=[prose(f"{title} {part}") for part in range(2)],
                links=[TITLES[(number + step) % len(TITLES)] for step in (1, 5)],
                picture=f"photo{number}.png",
                attachment=f"leaflet{number}{attachment_suffix}" if number % 3 == 0 else None,
            )
        )
    return result


def prose(seed):
    return " ".join(Random(seed).choices(WORDS.split(), k=60)).capitalize() + "."


def draw(path):
    """Writes a picture that depends on the file's name, in the format that its suffix names."""
    path.parent.mkdir(parents=True, exist_ok=True)
    tiles = Image.frombytes("RGB", (8, 6), Random(path.name).randbytes(8 * 6 * 3))
    tiles.resize((640, 480), Image.Resampling.NEAREST).save(path)


def draw_uploads(folder, topics):
    """Writes the pictures and attachments of `topics`."""
    for topic in topics:
        draw(folder / topic.picture)
        if topic.attachment:
            draw(folder / topic.attachment)
