"""Trac from PyPI, on its own server: a wiki and some tickets."""

import shutil
from contextlib import contextmanager
from urllib.parse import parse_qs, quote, urlsplit

from nginx import free_port, server

from acceptance import CACHE
from acceptance.apps import content
from acceptance.apps.site import Article, Site
from acceptance.processes import built_once, installed, run

# trac-admin garbles a name that is not ASCII when it reads its commands from a pipe.
TOPICS = [topic for topic in content.topics(".png") if topic.title.isascii()]
TRAC_LOG = r'"[A-Z]+ (?P<path>/\S*) HTTP/1\.\d" (?P<status>\d{3})'
# Trac puts nofollow on the pages that it has written itself, as it has those that are imported.
_FILL = """
import sys
from trac.env import Environment
from trac.ticket.model import Ticket

environment = Environment(sys.argv[1])
environment.db_transaction("UPDATE wiki SET author = 'ann' WHERE text LIKE '%[wiki:\\"%'")
for description in sys.argv[2:]:
    ticket = Ticket(environment)
    ticket.populate({"summary": "Repair", "description": description, "reporter": "ann"})
    ticket["status"] = "new"
    ticket.insert()
"""
_TICKETS = [f"The pier needs plank number {number + 701}." for number in range(5)]


class Trac(Site):
    def is_action(self, url):
        parts = urlsplit(url)
        # USER only names whose report it is. The session decides which tickets link it so.
        return not parse_qs(parts.query).keys() <= {"page", "USER"} or parts.path == "/login"


@contextmanager
def trac(folder):
    project = folder / "project"
    shutil.copytree(built_once("trac", _build, [__file__, content.__file__]) / "project", project)
    port = free_port()
    site = Trac(f"http://127.0.0.1:{port}", folder / "access.log", TRAC_LOG)
    for topic in TOPICS:
        url = site.url(f"/wiki/{quote(topic.title)}")
        site.articles.append(Article(topic.title, url, topic.sentence, topic.picture))
        for name in filter(None, [topic.picture, topic.attachment]):
            site.files.append(site.url(f"/raw-attachment/wiki/{quote(topic.title)}/{name}"))
    for number, sentence in enumerate(_TICKETS, 1):
        site.articles.append(Article(f"#{number}", site.url(f"/ticket/{number}"), sentence))
    command = [str(_tool("tracd")), "-s", "-b", "127.0.0.1", "-p", str(port), str(project)]
    # The server writes its access log to standard error.
    with server(["sh", "-c", 'exec "$@" 2>>"$0"', str(site.log), *command], ("127.0.0.1", port)):
        yield site


def _tool(name):
    return installed(CACHE / "trac/bin" / name)


def _admin(project, *arguments, **options):
    return run(_tool("trac-admin"), project, *arguments, **options)


def _build(folder):
    project = folder / "project"
    _admin(project, "initenv", "Town guide", "sqlite:db/trac.db")
    content.draw_uploads(folder, TOPICS)
    texts = {"WikiStart": f'[wiki:"{TOPICS[0].title}"], and the TracGuide.'}
    for topic in TOPICS:
        links = [f'[wiki:"{title}"]' for title in topic.links]
        parts = [topic.sentence, *topic.paragraphs, f"[[Image({topic.picture})]]", *links]
        texts[topic.title] = "\n\n".join(parts)
    commands = []
    for number, (title, text) in enumerate(texts.items()):
        (folder / f"{number}.txt").write_text(text, encoding="utf-8")
        commands.append(f'wiki import "{title}" {folder}/{number}.txt')
    for topic in TOPICS:
        for name in filter(None, [topic.picture, topic.attachment]):
            commands.append(f'attachment add "wiki:{topic.title}" {folder}/{name}')
    _admin(project, input="\n".join([*commands, "quit\n"]))
    run(_tool("python"), "-c", _FILL, project, *_TICKETS)
