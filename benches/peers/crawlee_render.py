"""Crawlee's adaptive or Playwright crawler, on the machine's own Chromium. It stores nothing.

python crawlee_render.py adaptive|playwright SEED CHROMIUM [FLAG ...]

Each page's handler waits for what the page's script adds, as Crawlee's guide has it done, and then
takes the page's text and links. The adaptive crawler compares those to choose its way.
"""

import logging
import sys
from datetime import timedelta

import uvloop
from crawlee import ConcurrencySettings
from crawlee.crawlers import AdaptivePlaywrightCrawler, PlaywrightCrawler
from crawlee.storage_clients import MemoryStorageClient

KIND, SEED, CHROMIUM, *FLAGS = sys.argv[1:]
# More would only wait for a core.
PAGES_AT_ONCE = 4
PATIENCE = timedelta(seconds=60)


async def main():
    common = {
        "storage_client": MemoryStorageClient(),
        "concurrency_settings": ConcurrencySettings(
            min_concurrency=PAGES_AT_ONCE,
            desired_concurrency=PAGES_AT_ONCE,
            max_concurrency=PAGES_AT_ONCE,
        ),
        "respect_robots_txt_file": True,
        "use_session_pool": False,
        "configure_logging": False,
    }
    browser = {
        "browser_launch_options": {
            "executable_path": CHROMIUM,
            # Playwright cannot sandbox a browser that root runs. That can only save it time.
            "chromium_sandbox": False,
            "args": ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", *FLAGS],
        },
        "fingerprint_generator": None,
    }
    if KIND == "adaptive":
        crawler = AdaptivePlaywrightCrawler.with_parsel_static_parser(
            playwright_crawler_specific_kwargs=browser, **common
        )
        crawler.router.default_handler(handle_adaptive)
    else:
        crawler = PlaywrightCrawler(**browser, **common)
        crawler.router.default_handler(handle_rendered)
    await crawler.run([SEED])


async def handle_adaptive(context):
    page = await context.parse_with_static_parser()
    if page.css("#more"):
        # Without a browser this raises, and the crawler then tries the page in one.
        page = await context.parse_with_static_parser("#more a", timeout=PATIENCE)
    await context.push_data({"words": len(page.xpath("string(//body)").get().split())})
    await context.enqueue_links()


async def handle_rendered(context):
    if 'id="more"' in await context.page.content():
        await context.page.wait_for_selector("#more a")
    await context.enqueue_links()


logging.basicConfig(level=logging.ERROR)
uvloop.run(main())
