"""Debian's MediaWiki on SQLite, with the settings that its installer writes."""

import shutil
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qs, quote, unquote, urlsplit

from nginx import free_port

from acceptance.apps import content
from acceptance.apps.php import PHP_LOG, Php
from acceptance.apps.site import Article, Site
from acceptance.processes import built_once, installed, run

PROGRAM = Path("/usr/share/mediawiki")
USER = "Ann"
PASSWORD = "tide-and-time-1"
# A stock wiki takes only pictures as uploads, so its attachments are scans.
TOPICS = content.topics(".jpg")


@dataclass(kw_only=True)
class MediaWiki(Site):
    """A running MediaWiki."""

    php: Php

    @property
    def login_url(self):
        return self.url("/index.php?title=Special:UserLogin")

    @property
    def auth(self):
        """The value for `--auth`."""
        return f"{USER}:{PASSWORD}"

    def is_action(self, url):
        has_options = not parse_qs(urlsplit(url).query).keys() <= {"title"}
        logins = ("Special:UserLogin", "Special:CreateAccount")
        return has_options or any(name in unquote(url) for name in logins)

    def edit(self, article, sentence):
        """Adds a paragraph to an article."""
        text = _maintain(self.php, "getText", article.name)
        _maintain(self.php, "edit", "--user", USER, article.name, input=f"{text}\n\n{sentence}")


@contextmanager
def mediawiki(folder):
    """Serves a copy of the filled wiki."""
    sources = [__file__, content.__file__, installed(PROGRAM / "includes/Defines.php")]
    shutil.copytree(built_once("mediawiki", _build, sources), folder, dirs_exist_ok=True)
    root = folder / "root"
    for entry in PROGRAM.iterdir():
        if entry.name not in ("images", "LocalSettings.php"):
            (root / entry.name).symlink_to(entry)
    port = free_port()
    origin = f"http://127.0.0.1:{port}"
    php = _configure(folder, origin)
    with php.serving(root, port):
        yield MediaWiki(
            origin,
            php.log,
            PHP_LOG,
            articles=[
                Article(
                    topic.title,
                    f"{origin}/index.php/{quote(topic.title.replace(' ', '_'))}",
                    topic.sentence,
                    topic.picture,
                )
                for topic in TOPICS
            ],
            files=[
                f"{origin}/{path.relative_to(root)}"
                for path in sorted(root.glob("images/?/??/*.*"))
            ],
            php=php,
        )


def _configure(folder, origin):
    """Adds the places of this copy to the installer's settings."""
    (folder / "Settings.php").write_text(
        f"""<?php
require '{folder}/LocalSettings.php';
$wgServer = '{origin}';
$wgUploadDirectory = '{folder}/root/images';
$wgCacheDirectory = '{folder}/cache';
// The installer picks ImageMagick if it finds one. PHP's GD is there on every machine.
$wgUseImageMagick = false;
"""
    )
    return Php(folder, f"define('MW_CONFIG_FILE', '{folder}/Settings.php');")


def _maintain(php, script, *arguments, **options):
    return run(*php.command, PROGRAM / f"maintenance/{script}.php", *arguments, **options)


def _build(folder):
    (folder / "root/images").mkdir(parents=True)
    run(
        "php",
        PROGRAM / "maintenance/install.php",
        "--dbtype=sqlite",
        f"--dbpath={folder}/data",
        f"--confpath={folder}",
        "--server=http://127.0.0.1",
        "--scriptpath=",
        f"--pass={PASSWORD}",
        "Town guide",
        USER,
    )
    # The installer writes the database's full path, and each copy needs its own.
    settings = folder / "LocalSettings.php"
    settings.write_text(settings.read_text().replace(f'"{folder}/', '__DIR__ . "/'))
    assert str(folder) not in settings.read_text()

    php = _configure(folder, "http://127.0.0.1")
    sources = folder / "sources"
    content.draw_uploads(sources, TOPICS)
    _maintain(php, "importImages", "--user", USER, sources)
    texts = {topic.title: _markup(topic) for topic in TOPICS}
    texts["Main Page"] = "Welcome to the town guide.\n" + _links(content.TITLES[:4])
    for title, text in texts.items():
        (sources / f"{title}.txt").write_text(text)
    _maintain(php, "importTextFiles", "--user", USER, "--overwrite", "--rc", *sources.glob("*.txt"))
    _maintain(php, "runJobs")
    shutil.rmtree(sources)


def _links(titles):
    return "".join(f"* [[{title}]]\n" for title in titles)


def _markup(topic):
    first, second = topic.paragraphs
    attachment = f"[[Media:{topic.attachment}|Leaflet]]" if topic.attachment else ""
    return (
        f"[[File:{topic.picture}|thumb|A view]]\n{topic.sentence} {first}\n\n"
        f"== Today ==\n{second} {attachment}\n\n== See also ==\n{_links(topic.links)}"
    )
