"""Debian's Apache, serving a directory listing or pages with a video."""

import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from nginx import free_port, server

from acceptance import CACHE
from acceptance.apps import content
from acceptance.apps.site import Article, Site
from acceptance.processes import built_once, installed, run

# The modules that Debian enables and that bear on static files, each with Debian's settings.
MODULES = ["mpm_event", "authz_core", "alias", "autoindex", "dir", "mime", "filter", "deflate"]
FOLDERS = ["", "reports", "reports/2023", "reports/2024", "maps", "maps/old town", "photos"]
VIDEO_SECONDS = 4

_CONFIG = """
{modules}
ServerName 127.0.0.1
Listen 127.0.0.1:{port}
User www-data
Group www-data
DefaultRuntimeDir "{folder}"
PidFile "{folder}/apache.pid"
ErrorLog "{folder}/error.log"
CustomLog "{folder}/access.log" "%{{sec}}t %T %>s %A %U%q"
DocumentRoot "{root}"
<Directory "{root}">
    Options Indexes FollowSymLinks
</Directory>
"""
_VIDEO_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><title>{name}</title><link rel="stylesheet" href="style.css">
<p>{sentence}</p><video controls poster="poster.png">{source}</video>
"""
# Sites play HLS through a script such as hls.js. Chromium's own HLS works in neither player.
_VIDEOS = {
    "mp4": '<source src="film.mp4" type="video/mp4">',
    "hls": """<source src="stream/master.m3u8" type="application/x-mpegURL">
<script src="hls.js"></script>
<script>
const source = document.querySelector("source"), hls = new Hls();
hls.loadSource(source.src);
source.remove();
hls.attachMedia(document.querySelector("video"));
</script>""",
    "dash": """<script src="dash.js"></script>
<script>
dashjs.MediaPlayer().create().initialize(document.querySelector("video"), "dash/film.mpd", false);
</script>""",
}
_DASH_SCRIPT = CACHE / "dashjs/dist/dash.mediaplayer.min.js"
_HLS_SCRIPT = CACHE / "hls.js/dist/hls.light.min.js"


@contextmanager
def apache(folder, fill):
    """Serves the files that `fill(root)` writes."""
    folder.mkdir(parents=True, exist_ok=True)
    port = free_port()
    available = installed("/etc/apache2/mods-available")
    modules = [f"Include {available}/{name}.load" for name in MODULES]
    modules += [f"IncludeOptional {available}/{name}.conf" for name in MODULES]
    # Apache gives up root, and then cannot read a test's own folder.
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        fill(root)
        run("chmod", "-R", "a+rX", root)
        config = _CONFIG.format(modules="\n".join(modules), port=port, folder=folder, root=root)
        (folder / "apache.conf").write_text(config)
        # With -X there is one process, so none is left behind.
        command = ["/usr/sbin/apache2", "-X", "-f", str(folder / "apache.conf")]
        with server(command, ("127.0.0.1", port)):
            yield Site(f"http://127.0.0.1:{port}", folder / "access.log")


@contextmanager
def listing(folder):
    """Serves folders that have no index page. Their listings are the articles."""
    names = ["notes.txt", "plan 1.pdf", "view.png"]
    paths = [Path(parent, name) for parent in FOLDERS for name in names]

    def fill(root):
        for path in paths:
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            if path.suffix == ".txt":
                (root / path).write_text(content.prose(str(path)))
            else:
                content.draw(root / path)

    with apache(folder, fill) as site:
        for name in FOLDERS:
            url = site.url(quote(f"/{name}/" if name else "/"))
            site.articles.append(Article(name, url, f"Index of /{name}"))
        site.files = [site.url(quote(f"/{path}")) for path in paths]
        yield site


@contextmanager
def video(folder):
    """Serves three articles: `mp4` has a plain file, and `hls` and `dash` two renditions each.

    `files` has what they need to play, and so only the better renditions.
    """
    built = built_once(
        "video", _build_video, [__file__, installed(_HLS_SCRIPT), installed(_DASH_SCRIPT)]
    )
    with apache(folder, lambda root: shutil.copytree(built, root, dirs_exist_ok=True)) as site:
        site.articles = [
            Article(name, site.url(f"/{name}.html"), _sentence(name)) for name in _VIDEOS
        ]
        paths = [*built.glob("stream/high/*"), *built.glob("dash/1-*")]
        best = ["dash.js", "dash/film.mpd", *sorted(str(path.relative_to(built)) for path in paths)]
        needed = ["style.css", "poster.png", "film.mp4", "hls.js", "stream/master.m3u8", *best]
        site.files = [site.url(f"/{path}") for path in needed]
        yield site


def _sentence(name):
    return f"The launch, as {name}."


def _build_video(root):
    # The best rendition is 1080p, as on most sites. ReplayWeb.page prefers 720p or less.
    film = f"-f lavfi -i testsrc=duration={VIDEO_SECONDS}:size=1920x1080:rate=5"
    encode = f"ffmpeg -v error {film} -c:v libx264 -pix_fmt yuv420p -g 5"
    run(*f"{encode} -s 640x360 -movflags +faststart film.mp4".split(), cwd=root)
    renditions = "-map 0:v -b:v:0 100k -s:v:0 640x360 -map 0:v -b:v:1 500k"
    playlist = "-f hls -hls_time 1 -hls_playlist_type vod -master_pl_name master.m3u8"
    run(
        *f"{encode} {renditions} {playlist}".split(),
        "-var_stream_map",
        "v:0,name:low v:1,name:high",
        "stream/%v/index.m3u8",
        cwd=root,
    )
    (root / "dash").mkdir()
    manifest = "-f dash -seg_duration 1 -adaptation_sets id=0,streams=v"
    names = (
        "-init_seg_name $RepresentationID$-0.m4s -media_seg_name $RepresentationID$-$Number$.m4s"
    )
    run(*f"{encode} {renditions} {manifest} {names} dash/film.mpd".split(), cwd=root)
    shutil.copy(_DASH_SCRIPT, root / "dash.js")
    shutil.copy(_HLS_SCRIPT, root / "hls.js")
    content.draw(root / "poster.png")
    (root / "style.css").write_text("video { width: 320px }\n")
    for name, source in _VIDEOS.items():
        page = _VIDEO_PAGE.format(name=name, sentence=_sentence(name), source=source)
        (root / f"{name}.html").write_text(page)
    links = "".join(f'<p><a href="{name}.html">{name}</a>' for name in _VIDEOS)
    (root / "index.html").write_text(f"<!doctype html><title>Films</title>{links}")
