"""Sites that need JavaScript, from npm and PyPI packages and the files in `sources/`.

nginx serves each, with `guide_api` behind `/api/`. None loads anything from a CDN.
"""

import json
import shutil
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from nginx import Nginx, nginx

from acceptance import CACHE
from acceptance.apps import content
from acceptance.apps.guide_api import TOPICS, guide_api, news_sentence
from acceptance.apps.site import Article, Site
from acceptance.processes import built_once, installed, run

SOURCES = Path(__file__).parent / "sources"
# A second host, for a site that keeps its scripts apart.
ASSET_HOST = "127.0.0.2"
# This report is some 20 screens down the endless list.
FAR_REPORT = 100

_SERVER = """
root {root}; add_header Access-Control-Allow-Origin *;
location /api/ {{ proxy_pass {api}; }}
location /pictures/news/ {{ try_files /pictures/{picture} =404; }}
location /topics/ {{ try_files /index.html =404; }}
"""


@dataclass
class ScriptedSite(Site):
    """A `Site` whose `root` folder a test may change, and whose `server` has a timed log."""

    root: Path = field(kw_only=True)
    server: Nginx = field(kw_only=True)


@contextmanager
def _served(folder, files, addresses=("127.0.0.1",)):
    """Serves a copy of `files`, a folder or one page, with the pictures and a robots.txt."""
    root = folder / "root"
    if files.is_dir():
        shutil.copytree(files, root)
    else:
        root.mkdir(parents=True)
        shutil.copy(files, root / "index.html")
        (root / "style.css").write_text("img { height: 200px } a { display: block }\n")
    for topic in TOPICS:
        content.draw(root / "pictures" / topic["picture"])
    (root / "robots.txt").write_text("User-agent: *\nDisallow: /private/\n")
    with guide_api() as api:
        block = _SERVER.format(root=root, api=api, picture=TOPICS[0]["picture"])
        with nginx(folder, block, addresses) as server:
            yield ScriptedSite(server.url(""), server.log, root=root, server=server)


def _add_topics(site, path):
    """Makes each topic an article at `path`, which has `{id}` in it."""
    for topic in TOPICS:
        url = site.url(path.format(id=topic["id"]))
        site.articles.append(Article(topic["title"], url, topic["sentence"], topic["picture"]))
        site.files.append(site.url(f"/pictures/{topic['picture']}"))


def _markdown(topic):
    picture = f"![](pictures/{topic['picture']})"
    return "\n\n".join([f"# {topic['title']}", topic["sentence"], picture, *topic["paragraphs"]])


def _built_by_vite(name):
    source, packages = SOURCES / name, installed(CACHE / "vite")

    def build(folder):
        shutil.copytree(source, folder, dirs_exist_ok=True)
        (folder / "node_modules").symlink_to(packages / "node_modules")
        run(packages / "node_modules/.bin/vite", "build", cwd=folder)

    files = sorted(path for path in source.rglob("*") if path.is_file())
    return built_once(name, build, [*files, packages / "installed"]) / "dist"


@contextmanager
def react(folder, asset_host="127.0.0.1"):
    """Vite, React and React Router, with a lazy chunk for each view and all content in the API."""
    built = _built_by_vite("react")
    with _served(folder, built, sorted({"127.0.0.1", asset_host})) as site:
        _add_topics(site, "/topics/{id}")
        assets = site.server.url("/assets/", asset_host)
        site.files += [assets + path.name for path in sorted(built.glob("assets/*"))]
        if asset_host != "127.0.0.1":
            # This is what Vite's `base` option does, for a port that is known only now.
            page = site.root / "index.html"
            page.write_text(page.read_text().replace('"/assets/', f'"{assets}'))
            for script in site.root.glob("assets/*.js"):
                script.write_text(
                    script.read_text().replace('return"/"+', f'return"{assets[:-7]}"+')
                )
        yield site


@contextmanager
def vue(folder):
    """Vue and Vue Router with `#/` routes, lazy views and XMLHttpRequest, in a static frame."""
    built = _built_by_vite("vue")
    with _served(folder, built) as site:
        _add_topics(site, "/#/topics/{id}")
        site.files += [site.url(f"/assets/{path.name}") for path in sorted(built.glob("assets/*"))]
        yield site


@contextmanager
def docsify(folder):
    """docsify, which fetches Markdown for each `#/` route."""
    with _served(folder, SOURCES / "docsify.html") as site:
        shutil.copytree(installed(CACHE / "docsify/lib"), site.root / "lib")
        (site.root / "README.md").write_text("# Town guide\n\nChoose a topic.\n")
        links = [f"- [{topic['title']}](topic-{topic['id']}.md)\n" for topic in TOPICS]
        (site.root / "_sidebar.md").write_text("".join(links))
        for topic in TOPICS:
            (site.root / f"topic-{topic['id']}.md").write_text(_markdown(topic))
        _add_topics(site, "/#/topic-{id}")
        yield site


@contextmanager
def swagger_ui(folder):
    """Swagger UI as it is packaged, showing a description that refers to a second file."""
    with _served(folder, installed(CACHE / "swagger-ui-dist")) as site:
        settings = site.root / "swagger-initializer.js"
        example = "https://petstore.swagger.io/v2/swagger.json"
        assert example in settings.read_text()
        settings.write_text(settings.read_text().replace(example, "/v1/openapi"))
        sentence = "Lists the topics of the town guide."
        operation = {"summary": sentence, "responses": {"200": {"description": "The topics."}}}
        description = {
            "openapi": "3.0.3",
            "info": {"title": "Town guide", "version": "1"},
            "paths": {"/api/topics": {"$ref": "topics"}},
        }
        (site.root / "v1").mkdir()
        (site.root / "v1/openapi").write_text(json.dumps(description))
        (site.root / "v1/topics").write_text(json.dumps({"get": operation}))
        site.articles = [Article("Town guide", site.url(), sentence)]
        site.files = [site.url("/v1/openapi"), site.url("/v1/topics")]
        yield site


@contextmanager
def mkdocs(folder):
    """Material for MkDocs. Its pages are plain, and its search is a worker that loads an index."""
    tool = installed(CACHE / "mkdocs")

    def build(project):
        # By default the theme takes its fonts from Google.
        settings = "site_name: Town guide\ntheme: {name: material, font: false}\n"
        (project / "mkdocs.yml").write_text(settings)
        for topic in TOPICS:
            content.draw(project / "docs/pictures" / topic["picture"])
            (project / f"docs/topic-{topic['id']}.md").write_text(_markdown(topic))
        (project / "docs/index.md").write_text(f"# Town guide\n\n{content.prose('guide')}\n")
        run(tool / "bin/mkdocs", "build", cwd=project)

    built = built_once("mkdocs-site", build, [__file__, content.__file__, tool / "installed"])
    with _served(folder, built / "site") as site:
        _add_topics(site, "/topic-{id}/")
        [worker] = site.root.glob("assets/javascripts/workers/search.*.js")
        site.files += [site.url(f"/{worker.relative_to(site.root)}")]
        site.files += [site.url("/search/search_index.json")]
        yield site


@contextmanager
def endless_list(folder):
    """A list that loads more whenever its end comes into view, and never ends."""
    with _served(folder, SOURCES / "endless.html") as site:
        site.articles = [Article("News", site.url(), news_sentence(FAR_REPORT))]
        site.files = [site.url(f"/pictures/news/{number}.png") for number in range(FAR_REPORT + 1)]
        yield site


@contextmanager
def posted(folder):
    """Pages that load all their content by POST from one URL, and then send a beacon."""
    with _served(folder, SOURCES / "posted.html") as site:
        _add_topics(site, "/?topic={id}")
        yield site


APPS = {
    "react": react,
    "vue": vue,
    "docsify": docsify,
    "swagger-ui": swagger_ui,
    "mkdocs": mkdocs,
    "endless-list": endless_list,
    "posted": posted,
}
