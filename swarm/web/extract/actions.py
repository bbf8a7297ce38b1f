"""Action links: those that do something to a page, or show it in another way.

A wiki, a forum or a shop has many of these for each page of content. They are known here by the
words and the shape of their URLs, and never by the application. A word counts only where it is used
as a command: `?action=history` is one, and `?title=History` and `/wiki/History` are articles.

Throughout, `url` is a normalised link and `source` is the URL of the page that has it.
"""

import re
from enum import IntEnum
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple
from urllib.parse import unquote_plus

from swarm.web.urls import split


class Action(IntEnum):
    """What following a link would do, from the least harmful to the most."""

    VIEW = 1  # It shows a form, or a page's history, or the page sorted, filtered or for print.
    CHANGE = 2  # For a visitor who is logged in, it may change or lock something.
    LOGOUT = 3


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_CHANGE_VERBS = _set("""
    edit vedit formedit delete del remove destroy trash purge move rename revert rollback undo
    restore undelete protect unprotect lock unlock watch unwatch subscribe unsubscribe unfollow vote
    upvote downvote approve reject ban publish unpublish save submit upload reply quote add create
    update markread addtocart
""")
_LOGIN_VERBS = _set("""
    login logon signin signup register createaccount lostpassword resetpassword forgotpassword
""")
_VIEW_VERBS = _LOGIN_VERBS | _set("""
    history revision revisions versions diff compare blame annotate print printable preview source
    raw export info backlink backlinks recent search sort filter share email
""")
# These ask for content, whatever parameter they are given in.
_CONTENT_VERBS = _set("view show read display get download file attachment next previous prev")
# These name a section as often, so they are commands only for the page that the link is on.
_TOPICS = _set("info source recent versions email")
_LISTING_VERBS = _set("index list browse")
# In a path, the other verbs are too often the names of sections, as in /news/update or /blog/quote.
_PATH_CHANGE_VERBS = _CHANGE_VERBS - _set("update quote add create submit publish watch move")
# Beside an id these may be the name of a product, as in /product/lock/8841.
_ALSO_NAMES = _set("lock trash ban restore undo protect")
_PATH_VIEW_VERBS = _VIEW_VERBS - _set("info search recent email source") | _set("links changes")

# Parameters whose value is a command.
_COMMAND_KEYS = _set("do action act a op cmd command task mode func function method view")
_LANGUAGE_KEYS = _set("lang language locale hl")
# Parameters whose name is a command. These mean the same on whichever page the link is.
_CHANGE_KEYS = _set("""
    edit delete remove veaction undo addtocart addtowishlist removeitem wpnonce sesskey sectok
    csrftoken
""")
_VIEW_KEYS = _set("oldid printable replytocom returnto returnurl redirectto camefrom")
# These may also name a thing, as in "share=NOKIA" or "diff=easy", so their value must fit.
_VIEW_SWITCHES = _set("diff rev compare print share")
_SWITCH_VALUE = re.compile(r"\d*|[0-9a-f]{7,}|yes|true|on|prev|next|cur")

# The patterns for a list's parameters match "name=value" in lower case, with a hyphen between the
# words of the name. So "resort=alps" sorts nothing, and "order=17" is something that was bought.
_ORDERING = re.compile(
    r"(?:[a-z-]*-)?(?:sort(?:ing|by|order|dir[a-z]*|field|key|col[a-z]*)?|order-?by)(?:-[a-z-]*)?=.*"
    r"|(?:asc|desc)=(?:\d?|true|false)|(?:[a-z-]*list-?)?order=\D.*|[^=]+=(?:asc|desc)(?:ending)?"
)
_FILTERING = re.compile(r"(?:[a-z-]*(?:filter|facet)[a-z-]*|fq)=.*")
_TRIMMING = re.compile(r"(?:limit|per-?page|page-?size|days)=.*|hide[a-z-]+=[01]|redirect=no")
# A folder's listing is sorted by one capital for the column or direction, as in ?C=N;O=D.
_LISTING_ORDER = re.compile(r"[CNMSDO]=[NMSDA]")
# A list may be entered at any second, so each date on a site can be a link into its timeline.
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d.*")
PAGING_KEYS = _set("page paged pg p pagenum pageno offset ofs start skip from after before cursor")

_LOGOUT = re.compile(
    r"(?:user|users|account|member|customer|do|wp|session|auth|sso)?"
    r"(?:log|sign)(?:out|off)(?:user|all)?"
    r"|abmelden|ausloggen|uitloggen|afmelden|deconnexion|cerrarsesion|loggaut|kirjauduulos"
)
# Parameters whose value may be an article's title.
_TITLE_KEYS = _set("id title name tag q s search query")
_ACCOUNT_FOLDERS = _set("user users account accounts auth member members customer admin session wp")
_ARTICLE_FOLDERS = _set("doc docs documentation manual reference guide guides help blog wiki")
_SCRIPT_SUFFIXES = _set("php asp aspx ashx jsp do action cgi pl cfm")
_DOCUMENT_SUFFIXES = _set("html htm")
_SUFFIX = re.compile(r"\.([A-Za-z][A-Za-z0-9]{0,5})$")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
_NOT_LETTER_OR_DIGIT = re.compile(r"[\W_]+")
_SEPARATOR = re.compile("[&;]")
# An id in a path. One of four digits that could be a year is more often an article's date.
_ID = re.compile(r"(?!(?:19|20)\d\d$)\d+")
# A URL with no query is an action only if its path matches this, which few do.
# Grouping the words by their first letter halves the time of a search.
_COMMAND_WORDS = (
    _set("log sign melden connexion cerrar ulos") | _PATH_CHANGE_VERBS | _PATH_VIEW_VERBS
)
_MAY_BE_COMMAND = re.compile(
    "|".join(
        f"{letter}(?:{'|'.join(word[1:] for word in words)})"
        for letter, words in groupby(sorted(_COMMAND_WORDS), key=lambda word: word[0])
    )
)


class _Address(NamedTuple):
    """A URL's path and query, unescaped and taken apart."""

    segments: list[str]  # The last is without its suffix.
    suffix: str
    parameters: list[tuple[str, str]]  # The names are `_squeezed`.
    ordering: list[tuple[str, str]]  # The parameters that sort a list,
    filtering: list[tuple[str, str]]  # those that filter it,
    arranging: list[tuple[str, str]]  # and both of these with those that set its length.

    @property
    def is_file(self) -> bool:
        return bool(self.suffix) and self.suffix not in _SCRIPT_SUFFIXES | _DOCUMENT_SUFFIXES


def action_in(url: str, source: str, logged_in: bool = False) -> Action | None:
    """What a link does, or None if it may lead to content.

    For a visitor who is `logged_in` a mistake does harm, so doubtful links count as actions too.
    """
    if "?" not in url and not _may_be_command(url):
        return None
    link = _parse(url)
    if _logs_out(link, logged_in):
        return Action.LOGOUT
    page = _parse(source)
    found = [_action_in_query(link, page), _action_in_path(link, page, logged_in)]
    return max(filter(None, found), default=None)


def added_command(url: str, source: str) -> str:
    """The verb that a link adds to its own page's path, as in /Harbour/history, or "".

    One such link proves nothing, since /git/diff may be a chapter. The caller counts them.
    """
    if not _may_be_command(url):
        return ""
    link = _parse(url)
    segment = _added_segment(link, _parse(source))
    words = _words(segment)
    if segment == "" or (segment == link.segments[-1] and words != [segment]):
        return ""  # The end of a path is a title, unless it is one word in lower case.
    return next((word for word in words if word in _PATH_CHANGE_VERBS | _PATH_VIEW_VERBS), "")


def arranged_list(url: str) -> str:
    """If the URL is a list's first page in some order, a name that all its orders share."""
    if "?" not in url:
        return ""
    link = _parse(url)
    # A filter leaves items out, so it makes another list.
    rest = [pair for pair in link.parameters if pair not in link.ordering and not _is_start(pair)]
    if not link.arranging or any(key in PAGING_KEYS for key, _ in rest):
        return ""
    return f"{url.partition('?')[0]} {sorted(rest)}"


def plain_list(url: str, source: str) -> str:
    """If a link sorts a list, or enters one at some moment, the URL of that list as it comes."""
    path, _, query = url.partition("?")
    if not query:
        return ""
    link = _parse(url)
    paging = [pair for pair in link.parameters if pair[0] in PAGING_KEYS and not _is_start(pair)]
    if paging:
        is_entry = path != source.partition("?")[0] and any(_MOMENT.fullmatch(v) for _, v in paging)
        return path if is_entry else ""
    if not link.ordering or link.is_file:
        return ""
    parts = zip(filter(None, _SEPARATOR.split(query)), link.parameters, strict=True)
    ordering = set(link.ordering)
    rest = "&".join(part for part, pair in parts if pair not in ordering)
    # A program's bare address is its home page, whatever it lists.
    return f"{path}?{rest}" if rest else path if _is_deep(link) else ""


def has_numbered_version(url: str) -> bool:
    """Whether it asks for a version by number: a page's earlier text, or a manual's edition."""
    if "sion=" not in url:
        return False
    link = _parse(url)
    return not link.is_file and any(
        key in ("version", "revision") and value.isdigit() for key, value in link.parameters
    )


@lru_cache(maxsize=1)  # Two rules ask in turn.
def _may_be_command(url: str) -> bool:
    return bool(_MAY_BE_COMMAND.search(split(url)[2].lower()))


def _parse(url: str) -> _Address:
    path, _, query = url.partition("?")
    segments = [unquote_plus(each).partition(";")[0] for each in path.split("/")[3:] if each]
    suffix = ""
    if segments and (match := _SUFFIX.search(segments[-1])):
        suffix = match[1].lower()
        segments[-1] = segments[-1][: match.start()]
    address = _Address(segments, suffix, [], [], [], [])
    for part in filter(None, _SEPARATOR.split(query)):
        key, _, value = map(unquote_plus, part.partition("="))
        pair = (_squeezed(key), value)
        in_words = f"{'-'.join(_words(key))}={value.lower()}"
        address.parameters.append(pair)
        if _ORDERING.fullmatch(in_words) or (path.endswith("/") and _LISTING_ORDER.fullmatch(part)):
            address.ordering.append(pair)
        elif _FILTERING.fullmatch(in_words):
            address.filtering.append(pair)
        elif not _TRIMMING.fullmatch(in_words):
            continue
        address.arranging.append(pair)
    return address


def _squeezed(text: str) -> str:
    """One spelling for sign-out, sign_out and SignOut."""
    return _NOT_LETTER_OR_DIGIT.sub("", text).lower()


def _words(text: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(text)]


def _logs_out(link: _Address, logged_in: bool) -> bool:
    for key, value in link.parameters:
        if _LOGOUT.fullmatch(key) or _names_logout(value, key in _TITLE_KEYS, logged_in):
            return True
    if link.is_file:
        return False
    is_article = link.suffix in _DOCUMENT_SUFFIXES or not _ARTICLE_FOLDERS.isdisjoint(link.segments)
    # The command may be followed by a token or by where to go next.
    return any(
        _names_logout(segment, is_article or segment.istitle(), logged_in)
        for segment in link.segments[-2:]
    )


def _names_logout(text: str, may_be_title: bool, logged_in: bool) -> bool:
    # A route or a namespace may come first, as in "user/logout".
    *route, name = re.split("[:/.]", text.rstrip("/"))
    if may_be_title and not route and not logged_in:
        return False
    return bool(_LOGOUT.fullmatch(_squeezed(name)))


def _action_in_query(link: _Address, page: _Address) -> Action | None:
    found = []
    for key, value in link.parameters:
        if key in _COMMAND_KEYS:
            found.append(_action_of_command(key, value, link, page))
        elif key in _CHANGE_KEYS:
            found.append(Action.CHANGE)
        # A page that has the parameter itself was wanted with it, and so is its next page.
        elif (key, value) not in page.parameters and _names_a_view(key, value, link, page):
            found.append(Action.VIEW)
    if _rearranges(link, page):
        found.append(Action.VIEW)
    return max(filter(None, found), default=None)


def _names_a_view(key: str, value: str, link: _Address, page: _Address) -> bool:
    if link.is_file:  # In "report.pdf?rev=7" the number only defeats caches.
        return False
    if key not in _VIEW_SWITCHES:
        return key in _VIEW_KEYS
    if _SWITCH_VALUE.fullmatch(value.lower()):
        return True
    # A page is printed or shared in a way that has a name, as in "share=email".
    rest = [pair for pair in link.parameters if pair[0] != key]
    return key in ("print", "share") and _is_same_page(link, rest, page)


def _action_of_command(key: str, value: str, link: _Address, page: _Address) -> Action | None:
    verbs = {_squeezed(value), *_words(value)}
    # "?view=history" and "?a=edit" name a site's sections as often as they command.
    is_plain_command = key not in ("view", "mode", "a")
    if len(link.parameters) == 1 and not (is_plain_command or _is_deep(link)):
        return None
    if verbs & _CHANGE_VERBS:
        return Action.CHANGE
    if (key, value) in page.parameters and _turns_page(link, page):
        return None
    rest = [pair for pair in link.parameters if pair[0] != key and pair[0] not in _LANGUAGE_KEYS]
    has_subject = bool(rest) or _is_deep(link)
    # With no page to apply to, "history" is the site's own.
    topics = _TOPICS if has_subject else _TOPICS | {"history"}
    if verbs & _VIEW_VERBS - topics:
        return Action.VIEW
    if verbs & _CONTENT_VERBS or not is_plain_command or (key, value) in page.parameters:
        return None
    # Any other verb is a command if it is applied to its own page. Alone, it names a section.
    if has_subject and _is_same_page(link, rest, page):
        return Action.VIEW
    # "do" is applied to a page that has a name. With a number it shows an item, as in do=news&id=3.
    names_a_page = not all(value.isdigit() for _, value in rest)
    return Action.VIEW if key == "do" and names_a_page and not verbs & _LISTING_VERBS else None


def _is_deep(link: _Address) -> bool:
    """Whether the path names a page, and not just the program that serves them all."""
    return bool(link.segments) and link.suffix not in _SCRIPT_SUFFIXES


def _rearranges(link: _Address, page: _Address) -> bool:
    """Whether the link is to its own page, sorted or filtered anew.

    A link to any other page may be the only way there, however that page is to be sorted.
    """
    arranging = link.arranging
    added = [pair for pair in arranging if pair not in page.parameters]
    if not added or _turns_page(link, page):
        return False
    if len(added) == 1 and added == link.filtering:
        return False  # One filter alone may be a shop's category.
    rest = [pair for pair in link.parameters if pair not in arranging and not _is_start(pair)]
    return _is_same_page(link, rest, page)


def _turns_page(link: _Address, page: _Address) -> bool:
    return any(
        pair[0] in PAGING_KEYS and not _is_start(pair) and pair not in page.parameters
        for pair in link.parameters
    )


def _is_start(pair: tuple[str, str]) -> bool:
    key, value = pair
    return key in PAGING_KEYS and value in ("", "0", "1")


def _is_same_page(link: _Address, parameters: list[tuple[str, str]], page: _Address) -> bool:
    """Whether the link's path, with only these of its parameters, names `page`."""
    unshared = [value for key, value in parameters if value and (key, value) not in page.parameters]
    if not unshared:
        return link.segments == page.segments and link.suffix == page.suffix
    # /wiki/Harbour has its commands at /index.php?title=Harbour.
    path = "/".join(page.segments) + (f".{page.suffix}" if page.suffix else "")
    return all(path.endswith("/" + value) for value in unshared)


def _action_in_path(link: _Address, page: _Address, logged_in: bool) -> Action | None:
    if link.is_file or not link.segments:
        return None
    *folders, last = link.segments
    name = _squeezed(last).removeprefix("wp")
    if name in _LOGIN_VERBS and link.suffix not in _DOCUMENT_SUFFIXES:
        is_under_account = all(folder.lower() in _ACCOUNT_FOLDERS for folder in folders)
        # Alone, /register is as often a list of names, or a form for an event.
        if is_under_account and (folders or link.suffix or name != "register"):
            return Action.VIEW
    found = [
        Action.CHANGE if verb in _PATH_CHANGE_VERBS else Action.VIEW
        for index, segment in enumerate(link.segments)
        if (verb := segment.lstrip("_+").removeprefix("@@")) in _PATH_CHANGE_VERBS
        or verb in _PATH_VIEW_VERBS
        if _is_command_at(index, link, page, logged_in)
    ]
    return max(found, default=None)


def _is_command_at(index: int, link: _Address, page: _Address, logged_in: bool) -> bool:
    """Whether the verb at this place in the link's path is a command, and not a name."""
    segments = link.segments
    verb = segments[index]
    is_last = index == len(segments) - 1
    if verb[0] in "_+@":  # Applications mark their commands so, to keep them apart from titles.
        return not link.suffix
    if verb in _PATH_VIEW_VERBS:
        # "/history.php?id=7" may be a chapter of the site's history.
        is_script = is_last and link.suffix in _SCRIPT_SUFFIXES and bool(link.parameters)
        return is_script and verb not in ("history", "links", "changes")
    if is_last and link.suffix in _SCRIPT_SUFFIXES:
        return True
    if link.suffix in _DOCUMENT_SUFFIXES and not (logged_in and link.parameters):
        return False
    has_id = sum(segment.isdigit() for segment in segments) == 1 and any(
        _ID.fullmatch(segment) for segment in segments[max(index - 1, 0) : index + 2]
    )
    if has_id and len(segments) - index <= 2 and (logged_in or verb not in _ALSO_NAMES):
        return True
    return logged_in and (
        len(segments) > 2
        or not is_last
        or bool(link.parameters)
        or _added_segment(link, page) == verb
    )


def _added_segment(link: _Address, page: _Address) -> str:
    """The one segment that the link's path has and its page's lacks, if they differ no more."""
    if link.is_file or not page.segments or len(link.segments) != len(page.segments) + 1:
        return ""
    for index, segment in enumerate(link.segments):
        if link.segments[:index] + link.segments[index + 1 :] == page.segments:
            return segment
    return ""
