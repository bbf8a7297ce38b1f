"""Serves one application on loopback until Ctrl-C: python -m acceptance.serve dokuwiki"""

import argparse
import signal
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path

from acceptance.apps import apache, reference, scripted
from acceptance.apps.dokuwiki import DokuWiki, dokuwiki
from acceptance.apps.mediawiki import MediaWiki, mediawiki
from acceptance.apps.trac import trac
from acceptance.crawling import refusing_proxy

APPS = {
    "dokuwiki": dokuwiki,
    "dokuwiki-settled": partial(dokuwiki, freshly_edited=False),
    "mediawiki": mediawiki,
    "trac": trac,
    "listing": apache.listing,
    "video": apache.video,
    "cgit": reference.cgit,
    "python-manual": reference.python_manual,
    "postgresql-manual": reference.postgresql_manual,
    **scripted.APPS,
}


def describe(site, proxy_variables):
    yield site.url()
    yield f"Access log: {site.log}"
    if isinstance(site, DokuWiki | MediaWiki):
        yield f"Login: --login '{site.login_url}' --auth {site.auth}"
    if isinstance(site, DokuWiki):
        yield f"Cookies: --cookies {site.cookie_file()}"
    yield "Its pages link to other hosts. To hold a crawler to loopback, run it after:"
    yield "  export " + " ".join(f"{name}={value}" for name, value in proxy_variables.items())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("app", choices=APPS)
    serve = APPS[parser.parse_args().app]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt),
        tempfile.TemporaryDirectory() as folder,
        serve(Path(folder)) as site,
        refusing_proxy() as proxy_variables,
    ):
        print(*describe(site, proxy_variables), sep="\n", flush=True)
        while True:
            signal.pause()


if __name__ == "__main__":
    main()
