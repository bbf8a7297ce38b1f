"""Decides which pages are worth a browser, by measuring what it finds on pages like them.

A rendering costs as much as a hundred plain pages. So pages are grouped by site and *template*, and
each template has *credit*: the renderings that it may have before one must find something. A
rendering that finds something earns more credit. A template with none is sampled now and then.

None of this is stored. An agent that restarts, or is handed a site, measures it again.
"""

from dataclasses import dataclass

from swarm.lru import LruCache
from swarm.signals import Signal
from swarm.web.extract.scripted import Outline

# The credit of a new template. An empty shell is very likely to need its scripts.
FIRST_SAMPLES = 2
FIRST_SHELL_SAMPLES = 10
# What each finding earns, and the most that a template can save up.
CREDIT_EARNED = 3
MAX_CREDIT = 50
# One page in so many of a template that has no credit is rendered all the same.
SAMPLE_ONE_IN = 200
# On some sites each page is a template of its own. Once a site has had this many renderings in
# vain, its new templates get one for every `PAGES_A_SAMPLE` pages.
MAX_VAIN_SAMPLES = 40
PAGES_A_SAMPLE = 20
# Templates, and sites, that are remembered. One that is forgotten is measured again.
MAX_TEMPLATES = 20_000


@dataclass(slots=True)
class _Template:
    """What is known of the pages of one site that have one outline."""

    credit: int
    has_paid: bool = False
    under_way: int = 0  # Renderings that may yet earn credit.
    passed_over: int = 0  # Pages since the last sample.


@dataclass(slots=True)
class _Site:
    """The counts that bound the samples of one host."""

    pages: int = 0
    vain_samples: int = 0


class Sampler:
    """Ask `may_pay` of each page as it is fetched. At its turn, `begin` and `end` its rendering."""

    def __init__(self) -> None:
        self._templates = LruCache[tuple[str, Outline], _Template](MAX_TEMPLATES)
        self._sites = LruCache[str, _Site](MAX_TEMPLATES)
        self._ended = Signal()

    def may_pay(self, host: str, outline: Outline) -> bool:
        """Counts a page that has been fetched. False if it is already known not to be worth it."""
        self._site(host).pages += 1
        template = self._template(host, outline)
        if template.credit or template.under_way:
            return True
        template.passed_over += 1
        if template.passed_over >= SAMPLE_ONE_IN:
            template.passed_over = 0
            template.credit = 1
        return bool(template.credit)

    async def begin(self, host: str, outline: Outline) -> bool:
        """Whether to render a page now. It waits for the samples that will decide that."""
        template = self._template(host, outline)
        await self._ended.until(lambda: template.credit or not template.under_way)
        site = self._site(host)
        is_site_spent = site.vain_samples >= MAX_VAIN_SAMPLES + site.pages // PAGES_A_SAMPLE
        if not template.credit or (is_site_spent and not (template.has_paid or outline.is_shell)):
            return False
        template.credit -= 1
        template.under_way += 1
        return True

    def end(self, host: str, outline: Outline, has_paid: bool | None) -> None:
        """`has_paid` is None for a rendering that was broken off, and so has shown nothing."""
        template = self._template(host, outline)
        template.under_way = max(template.under_way - 1, 0)
        if has_paid is None:
            template.credit += 1
        elif has_paid:
            template.has_paid = True
            template.credit = min(template.credit + 1 + CREDIT_EARNED, MAX_CREDIT)
        elif not template.has_paid:
            self._site(host).vain_samples += 1
        self._ended.set()

    def _template(self, host: str, outline: Outline) -> _Template:
        template = self._templates.get((host, outline))
        if template is None:
            template = _Template(FIRST_SHELL_SAMPLES if outline.is_shell else FIRST_SAMPLES)
            # Pages wait on a template with renderings under way, so that one must stay.
            if len(self._templates) == MAX_TEMPLATES:
                while next(self._templates.values()).under_way:
                    self._templates.get(next(iter(self._templates)))
            self._templates[host, outline] = template
        return template

    def _site(self, host: str) -> _Site:
        site = self._sites.get(host)
        if site is None:
            site = self._sites[host] = _Site()
        return site
