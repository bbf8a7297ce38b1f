"""Debian's DokuWiki, with public articles and a namespace that only users may read."""

import json
import shutil
from contextlib import contextmanager
from dataclasses import dataclass
from http.cookiejar import MozillaCookieJar
from pathlib import Path
from urllib.parse import parse_qs, quote, urlsplit

import httpx
from nginx import free_port

from acceptance.apps import content
from acceptance.apps.php import PHP_LOG, Php
from acceptance.apps.site import Article, Site
from acceptance.processes import installed, run

PROGRAM = Path("/usr/share/dokuwiki")
USER = "ann"
PASSWORD = "tide-and-time"
PRIVATE_PAGES = 8

# Adds text to pages as an editor would, and prints the id that the wiki gave each.
_APPEND = """<?php
define('DOKU_INC', '/usr/share/dokuwiki/');
define('NOSESSION', true);
require DOKU_INC . 'inc/init.php';
$ids = [];
foreach (json_decode(file_get_contents('php://stdin'), true) as $name => $text) {
    $ID = $ids[$name] = cleanID($name);
    saveWikiText($ID, rawWiki($ID) . $text, 'Add text');
    idx_addPage($ID);
}
echo json_encode($ids);
"""


@dataclass(kw_only=True)
class DokuWiki(Site):
    """A running DokuWiki. `private` lists the articles that need a login."""

    folder: Path
    php: Php
    private: list[Article]

    @property
    def login_url(self):
        return self.url("/doku.php?id=start&do=login")

    @property
    def auth(self):
        """The value for `--auth`."""
        return f"{USER}:{PASSWORD}"

    def is_action(self, url):
        return not parse_qs(urlsplit(url).query).keys() <= {"id", "media"}

    def edit(self, article, sentence):
        """Adds a paragraph to an article."""
        _append(self.php, self.folder, {article.name: f"\n\n{sentence}\n"})

    def edit_locks(self):
        """Counts the pages that are locked because someone opened their editor."""
        return len(list((self.folder / "data/locks").glob("*.lock")))

    def cookie_file(self):
        """Logs in, and returns a Netscape cookie file such as a browser extension would save."""
        jar = MozillaCookieJar(self.folder / "cookies.txt")
        with httpx.Client(cookies=jar, trust_env=False, follow_redirects=True) as client:
            client.get(self.login_url)
            client.post(self.login_url, data={"do": "login", "u": USER, "p": PASSWORD})
        lines = ["# Netscape HTTP Cookie File"]
        for cookie in jar:
            fields = [cookie.domain, "FALSE", cookie.path, "FALSE", str(cookie.expires or 0)]
            lines.append("\t".join([*fields, cookie.name, cookie.value]))
        path = Path(jar.filename)
        path.write_text("\n".join(lines) + "\n")
        assert self.is_logged_in(path), "DokuWiki refused the login"
        return path

    def is_logged_in(self, cookie_file):
        """Says whether the session in a cookie file can still read a private page."""
        rows = [line.split("\t") for line in cookie_file.read_text().splitlines()]
        cookies = {row[5]: row[6] for row in rows if len(row) == 7}
        page = self.private[0]
        return page.sentence in httpx.get(page.url, cookies=cookies, trust_env=False).text


@contextmanager
def dokuwiki(folder, *, freshly_edited=True):
    """Serves a new wiki. Its pages say `nofollow` for five days after an edit.

    With `freshly_edited=False` it behaves as it will once those days have passed. Filling it
    takes a second, and a cached copy would not stay fresh, so it is filled each time.
    """
    _configure(folder, freshly_edited)
    php = Php(folder, f"define('DOKU_CONF', '{folder}/conf/');")
    topics = content.topics(".pdf")
    content.draw_uploads(folder / "data/media", topics)
    private = {
        f"private:minutes{number}": f"The board met in room {number + 201}."
        for number in range(PRIVATE_PAGES)
    }
    texts = {topic.title: _markup(topic) for topic in topics}
    texts["start"] = "====== Town guide ======\n\n" + _links([*content.TITLES[:4], *private])
    for name, sentence in private.items():
        texts[name] = f"====== Minutes ======\n\n{sentence} {content.prose(name)}\n"
    ids = _append(php, folder, texts)

    port = free_port()
    origin = f"http://127.0.0.1:{port}"

    def article(name, sentence, picture=""):
        url = f"{origin}/doku.php?id={quote(ids[name], safe=':')}"
        return Article(ids[name], url, sentence, picture)

    # An article links its attachment, and a picture's own page links the original.
    queries = [f"media={topic.attachment}" for topic in topics if topic.attachment]
    queries += [f"cache=&media={topic.picture}" for topic in topics]
    with php.serving(PROGRAM, port):
        yield DokuWiki(
            origin,
            php.log,
            PHP_LOG,
            articles=[article(topic.title, topic.sentence, topic.picture) for topic in topics],
            files=[f"{origin}/lib/exe/fetch.php?{query}" for query in queries],
            folder=folder,
            php=php,
            private=[article(name, sentence) for name, sentence in private.items()],
        )


def _configure(folder, freshly_edited):
    """Gives the wiki Debian's settings, and folders of its own."""
    shutil.copytree(installed("/var/lib/dokuwiki/data"), folder / "data", symlinks=True)
    conf = folder / "conf"
    conf.mkdir()
    settings = [
        "<?php",
        "require '/etc/dokuwiki/local.php';",
        f"$conf['savedir'] = '{folder}/data';",
        # These two would make the wiki itself contact other hosts.
        "$conf['updatecheck'] = 0;",
        "$conf['dnslookups'] = 0;",
    ]
    if not freshly_edited:
        settings.append("$conf['indexdelay'] = 0;")
    (conf / "local.php").write_text("\n".join(settings) + "\n")
    rules = Path("/etc/dokuwiki/acl.auth.php").read_text()
    (conf / "acl.auth.php").write_text(f"{rules}\nprivate:* @ALL 0\nprivate:* @user 8\n")
    hashed = run("php", "-r", f"echo password_hash('{PASSWORD}', PASSWORD_BCRYPT);")
    (conf / "users.auth.php").write_text(f"{USER}:{hashed}:Ann:ann@example.org:user\n")
    (folder / "append.php").write_text(_APPEND)


def _append(php, folder, texts):
    return json.loads(run(*php.command, folder / "append.php", input=json.dumps(texts)))


def _links(names):
    return "".join(f"  * [[{name}]]\n" for name in names)


def _markup(topic):
    first, second = topic.paragraphs
    attachment = f"{{{{:{topic.attachment}|Leaflet}}}}" if topic.attachment else ""
    return (
        f"====== {topic.title} ======\n\n{{{{:{topic.picture}?200|A view}}}}\n\n"
        f"{topic.sentence} {first}\n\n===== Today =====\n\n{second} {attachment}\n\n"
        f"===== See also =====\n\n{_links(topic.links)}"
    )
