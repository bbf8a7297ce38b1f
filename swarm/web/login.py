"""Logging in by a form, and telling from a response that a session has lapsed. No I/O.

A *login form* has exactly one password field. Forms to register or to change a password have two.
"""

import re
from collections.abc import Collection, Iterator
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote, urlencode

from swarm.web.domains import domain_of
from swarm.web.extract.headers import escape_header
from swarm.web.extract.html import text_runs
from swarm.web.extract.text import is_html, text_of
from swarm.web.http.response import Response
from swarm.web.urls import normalise, split

if TYPE_CHECKING:
    from parsel import Selector

# Requests in one login, with its redirects. Real ones take three to five.
MAX_LOGIN_REQUESTS = 12
# A page with a login form and less text than this has nothing else to offer.
BARE_PAGE_CHARS = 600
# Nor has one that asks not to be indexed, and has less than this outside its links and menus.
UNINDEXED_PROSE_CHARS = 1000

_PASSWORD = re.compile(r"""type\s*+=\s*+["']?password""", re.IGNORECASE)
_LINK = r"""(?:href|action)\s*+=\s*+["']?[^"'\s>]{0,300}?"""
_LOGOUT_LINK = re.compile(_LINK + r"(?:log|sign)[-_]?o(?:ut|ff)(?![a-z])", re.IGNORECASE)
_LOGIN_WORD = r"(?<![a-z])(?:user)?(?:log|sign)[-_]?[io]n(?![a-z])"
_LOGIN_LINK = re.compile(_LINK + _LOGIN_WORD, re.IGNORECASE)
_LOGIN_URL = re.compile(_LOGIN_WORD, re.IGNORECASE)
_LOGIN_HEADING = re.compile(r"\s*+(?:please )?(?:log|sign)[ -]?[io]n\s*+$", re.IGNORECASE)
_NOINDEX = re.compile(r"<meta\s[^>]{0,200}noindex", re.IGNORECASE)
_NOT_TEXT = (
    "hidden",
    "password",
    "checkbox",
    "radio",
    "submit",
    "button",
    "image",
    "reset",
    "file",
)


class LoginFailed(Exception):
    """The reason why a login cannot succeed, in words for the user and with no secret."""


class Account(NamedTuple):
    """A user's name and password, and the origins that may be sent them."""

    user: str
    password: str
    origins: Collection[str]

    def __repr__(self) -> str:
        return "<Account>"


class Step(NamedTuple):
    """One request of a login."""

    url: str
    form: bytes | None = None  # The body to POST, which holds the password. None for a GET.
    source: str = ""  # The page that has the form.

    def __repr__(self) -> str:
        return f"<Step {self.url}>"


class LoginFlow:
    """One attempt to log in. Send `step` and `feed` the response, until `step` is None.

    `has_worked` says that an earlier attempt did, so that a page with no form shows a live session.
    """

    def __init__(self, url: str, account: Account, has_worked: bool = False) -> None:
        self.step: Step | None = Step(url)
        self._domain = domain_of(split(url)[1])
        self._account = account
        self._has_worked = has_worked
        self._has_submitted = False
        self._requests = 0

    def feed(self, response: Response) -> None:
        """Moves on to the next step, or raises `LoginFailed`."""
        assert self.step is not None
        self._requests += 1
        if target := redirect_target(response):
            self.step = self._follow(self.step, response.status, target)
        elif self._has_submitted:
            self._check_accepted(self.step, response)
            self.step = None
        else:
            self.step = self._fill_in(response)
        if self.step is None:
            return
        if self._requests >= MAX_LOGIN_REQUESTS:
            raise LoginFailed("the login redirects without end")
        if self.step.form is not None:
            origin, _, _ = split(self.step.url)
            if origin not in self._account.origins:
                raise LoginFailed(f"the form would send the password to {origin}")
            self._has_submitted = True

    def _follow(self, step: Step, status: int, target: str) -> Step | None:
        if step.form is not None and status in (307, 308):
            return step._replace(url=target)
        _, host, _ = split(target)
        if domain_of(host) == self._domain:
            return Step(target)
        if self._has_submitted:
            return None
        raise LoginFailed(f"the login is at another site, {host}: use --cookies")

    def _check_accepted(self, step: Step, response: Response) -> None:
        if step.form is not None and response.status >= 400:
            raise LoginFailed(f"the site answered the form with HTTP {response.status}")
        page = _html_of(response)
        if _login_form(page) is not None and not _LOGOUT_LINK.search(page):
            raise LoginFailed("the site showed the form again: check --auth")

    def _fill_in(self, response: Response) -> Step | None:
        page = _html_of(response)
        form = _login_form(page)
        if form is None:
            if response.status < 400 and (self._has_worked or _LOGOUT_LINK.search(page)):
                return None
            raise LoginFailed(f"no login form there (HTTP {response.status}): use --cookies")
        if form.attrib.get("method", "").lower() != "post":
            raise LoginFailed(
                "the form needs a script, or puts the password in a URL: use --cookies"
            )
        base = normalise(form.xpath("//base/@href").get(""), response.url) or response.url
        action = form.attrib.get("action", "").strip()
        url = normalise(action, base) if action else response.url
        if url is None:
            raise LoginFailed("the form needs a script: use --cookies")
        fields = list(_fields(form, self._account))
        return Step(url, urlencode(fields, errors="surrogateescape").encode(), response.url)


class Sign(Enum):
    """What a response shows of the session that it was asked for with."""

    NOTHING = auto()
    LOGGED_IN = auto()  # It offers to log out.
    DOUBT = auto()  # It may be what a user sees too: a plain 403, or a page that offers to log in.
    REFUSAL = auto()  # It asks for a login in place of the page.


def sign_of_session(response: Response, login_url: str | None, showed_logout: bool) -> Sign:
    """Reads a response. `showed_logout` says that the host's pages have offered to log out."""
    if _is_login_url(response.url, login_url):
        return Sign.NOTHING
    if target := redirect_target(response):
        is_refusal = response.status not in (301, 308) and _is_login_url(target, login_url)
        return Sign.REFUSAL if is_refusal else Sign.NOTHING
    is_denied = response.status in (401, 403)
    if not is_denied and response.status != 200:
        return Sign.NOTHING
    page = _html_of(response)
    if _LOGOUT_LINK.search(page):
        return Sign.LOGGED_IN
    has_form = _login_form(page) is not None
    # Many sites have the form beside every public page, so the form alone shows little.
    if has_form and (is_denied or showed_logout or _is_only_a_login(page)):
        return Sign.REFUSAL
    if is_denied or has_form or (showed_logout and _LOGIN_LINK.search(page)):
        return Sign.DOUBT
    return Sign.NOTHING


def redirect_target(response: Response) -> str | None:
    location = response.header("location") if 300 <= response.status < 400 else None
    return normalise(escape_header(location), response.url) if location else None


def _is_login_url(url: str, login_url: str | None) -> bool:
    if login_url and (url == login_url or url.partition("?")[0] == login_url):
        return True
    return bool(_LOGIN_URL.search(unquote(url)))


def _html_of(response: Response) -> str:
    return text_of(response) if is_html(response) else ""


def _is_only_a_login(page: str) -> bool:
    """Whether the form is what the page is for, in a site's usual frame or not."""
    chars = 0
    prose_chars = 0
    for text, next_tag in text_runs(page):
        if next_tag == "/h1" and _LOGIN_HEADING.match(text):
            return True
        chars += len(text.strip())
        if next_tag not in ("/a", "/option"):
            prose_chars += len(text.strip())
    if chars < BARE_PAGE_CHARS:
        return True
    return prose_chars < UNINDEXED_PROSE_CHARS and bool(_NOINDEX.search(page))


def _login_form(page: str) -> "Selector | None":
    if not _PASSWORD.search(page):
        return None
    from parsel import Selector  # It is slow to import, and few crawls log in.

    for form in Selector(text=page, type="html").xpath("//form"):
        passwords = [each for each in form.xpath(".//input") if _kind(each) == "password"]
        if len(passwords) == 1 and passwords[0].attrib.get("autocomplete") != "new-password":
            return form
    return None


def _kind(control: "Selector") -> str:
    default = {"input": "text", "button": "submit"}.get(control.root.tag)
    return control.attrib.get("type", default).lower() if default else str(control.root.tag)


def _fields(form: "Selector", account: Account) -> Iterator[tuple[str, str]]:
    """What a browser submits once the user has typed their name and password, and pressed Enter."""
    controls = form.xpath("(.//input | .//button | .//select | .//textarea)[not(@disabled)]")
    kinds = [_kind(each) for each in controls]
    before = kinds.index("password") if "password" in kinds else 0
    typed = [n for n in range(before) if kinds[n] not in (*_NOT_TEXT, "select", "textarea")]
    marked = [n for n in typed if "username" in controls[n].attrib.get("autocomplete", "")]
    user_field = (marked or typed or [-1])[-1]
    for number, (control, kind) in enumerate(zip(controls, kinds, strict=True)):
        name = control.attrib.get("name")
        if not name:
            continue
        if number == user_field:
            yield name, account.user
        elif kind == "password":
            yield name, account.password
        elif kind in ("checkbox", "radio"):
            if "checked" in control.attrib:
                yield name, control.attrib.get("value", "on")
        elif kind == "select":
            for option in (control.xpath(".//option[@selected]") or control.xpath(".//option"))[:1]:
                yield name, option.attrib.get("value", option.xpath("normalize-space()").get(""))
        elif kind == "textarea":
            yield name, control.xpath("string()").get("")
        elif kind not in _NOT_TEXT or kind == "hidden" or _is_first_submit(kinds, number):
            yield name, control.attrib.get("value", "")


def _is_first_submit(kinds: list[str], number: int) -> bool:
    return kinds[number] == "submit" and kinds.index("submit") == number
