"""A page's main content as Markdown, with its headings, lists, tables and code.

Resiliparse chooses the content, and html-to-markdown converts it. Resiliparse gives only text, so
we put a mark on each run of text, see which marks come through, and cut the rest out of the tree.
Links keep their words and lose their addresses, and images are left out: this is text to be read.
"""

import re
from itertools import islice

from lxml import etree

from swarm.archive.extras import needs

with needs("corpus"):
    from html_to_markdown import ConversionOptions, PreprocessingOptions, convert
    from resiliparse.extract.html2text import extract_plain_text

Element = etree._Element

# A bar of links such as "Previous, Up, Next" is shorter than this.
MAX_NAVIGATION_CHARS = 500
# A list with more of its text in links than this may be a menu.
MAX_LINKED_SHARE = 0.4
# The converter leaves out what is nested much deeper. Real articles lie 20 to 40 elements down.
MAX_DEPTH = 60
# Each takes about 2 KB and 20 microseconds. A long chapter of a manual has 40,000.
MAX_ELEMENTS = 200_000
# The converter writes a cell for each column that a cell spans. Few tables are wider.
MAX_SPAN = 50

_NO_TEXT_NAMES = """script style noscript template svg img video audio iframe object figcaption
button select"""
_NO_TEXT = _NO_TEXT_NAMES.split()
# An element is given this name to have it cut out, with all that it holds.
_CUT = "nav"
_NAMED_AS_NAVIGATION = etree.XPath('descendant::*[starts-with(@class, "nav")][descendant::a]')
_PERMALINK_SIGNS = ("¶", "§", "#", "🔗")
# These are kept or cut whole, so that no code is changed and no table loses a cell.
_INDIVISIBLE = ("pre", "tr")
# Resiliparse cuts every list that has this many ancestors or fewer.
_MENU_DEPTH = 4
_CODE = ("pre", "code", "kbd", "samp")
_SPACES = re.compile("[\0-\x20\ufffe\uffff]+")
_TAG_START = re.compile("<(?=[A-Za-z/!?])")
# The converter would double a backslash, so this noncharacter says where one is to go.
_TO_ESCAPE = "<\ufdd0"
# A mark is two characters of a private-use plane, which number the run in base 2**15.
_PLANE = 0x100000
_MARK = re.compile("[\U00100000-\U00107fff]{2}")
# lxml reads these, but refuses to have them put back.
_CONTROLS = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")

_OPTIONS = ConversionOptions(
    extract_metadata=False,
    compact_tables=True,
    escape_asterisks=True,
    expand_abbreviations=False,
    include_blockquote_citations=False,
    preprocessing=PreprocessingOptions(enabled=False),
)


def markdown_of(html: str) -> str | None:
    """It is empty for a page that has no main content, and None for one past the limits."""
    parser = etree.HTMLParser(encoding="utf-8", remove_comments=True, huge_tree=True)
    if html.count("<") > 2 * MAX_ELEMENTS:
        return None
    root = etree.fromstring(html.encode(errors="replace") or b" ", parser)
    if any(error.level_name == "FATAL" for error in parser.error_log):
        return None  # The parser has given up on the rest, as it does 2,048 elements down.
    body = None if root is None else root.find("body")
    if body is None:
        return ""
    if next(islice(body.iter(), MAX_ELEMENTS, None), None) is not None:
        return None
    _tidy(body)
    _keep_main_content(body)
    _settle_text(body)
    etree.strip_tags(body, "a")  # This comes last: lxml is slow to read text that is in many runs.
    return (convert(_html_of(body), _OPTIONS).content or "").replace(_TO_ESCAPE, r"\<").strip()


def _tidy(body: Element) -> None:
    """Takes out what Resiliparse would wrongly keep, and what would make it wrongly cut."""
    for template in body.iter("template"):
        if template.get("shadowrootmode") is not None:  # A browser shows this one.
            template.tag = "span"
    etree.strip_elements(body, _CUT, *_NO_TEXT, with_tail=False)
    _flatten(body)
    for element in _NAMED_AS_NAVIGATION(body):
        if len(_text_in(element)) < MAX_NAVIGATION_CHARS:
            element.tag = _CUT
    for link in body.iter("a"):
        if link.text in _PERMALINK_SIGNS and not len(link) and link.get("href", "")[:1] == "#":
            link.tag = _CUT
    etree.strip_elements(body, _CUT, with_tail=False)
    # A manual makes a section's id of its title, so "recommended-settings" is no advertisement.
    for section in body.iter("section"):
        section.attrib.pop("id", "")
    for code_or_table in body.iter("pre", "thead"):
        for section in code_or_table.iterancestors():
            section.attrib.pop("id", "")
            if section.tag == "aside":  # This one is an example or a footnote.
                section.tag = "div"
                section.attrib.clear()
    for cell in body.iter("td", "th"):
        for name in ("colspan", "rowspan"):
            span = cell.get(name)
            if span and not (span.isdecimal() and len(span) < 4 and int(span) <= MAX_SPAN):
                del cell.attrib[name]


def _flatten(body: Element) -> None:
    """Leaves only the text of what is nested deeper than `MAX_DEPTH`."""
    level = [body]
    for _ in range(MAX_DEPTH):
        level = [child for parent in level for child in parent]
    for element in level:
        text = _CONTROLS.sub(" ", " ".join(element.itertext()))
        del element[:]
        element.text = text


def _keep_main_content(body: Element) -> None:
    # Resiliparse takes a `ul` for a menu if it lies near the top of the tree, or has a few links.
    prose_lists = [element for element in body.iter("ul") if _is_prose(element)]
    # In lxml a run of text is an element's `text`, or its `tail`, which belongs to its parent.
    runs: list[tuple[Element, str, str]] = []
    for element in body.iter():
        for side, text in (("text", element.text), ("tail", element.tail)):
            if text and not text.isspace():
                text = _CONTROLS.sub(" ", text)
                setattr(element, side, _mark(len(runs)) + text)
                runs.append((element, side, text))
    for element in prose_lists:
        element.tag = "ol"
    main = extract_plain_text(_html_of(body), main_content=True, comments=False, post_meta=False)
    for element in prose_lists:
        element.tag = "ul"
    chosen = set(_MARK.findall(main))

    kept = {body}
    for number, (element, side, text) in enumerate(runs):
        setattr(element, side, text)
        if _mark(number) in chosen:
            holder = element if side == "text" else element.getparent()
            while holder is not None and holder not in kept:
                kept.add(holder)
                holder = holder.getparent()

    parents = [body]
    while parents:
        for child in parents.pop():
            if child not in kept and child.tag not in ("br", "pre"):
                child.tag = _CUT
            elif child.tag not in _INDIVISIBLE:
                parents.append(child)
    etree.strip_elements(body, _CUT, with_tail=False)


def _is_prose(element: Element) -> bool:
    """Whether a list has few links, and either holds blocks or lies near the top of the tree."""
    has_blocks = next(element.iter("p", "pre", "table"), None) is not None
    if not has_blocks and len(list(element.iterancestors())) > _MENU_DEPTH:
        return False
    linked = sum(len(_text_in(link).strip()) for link in element.iter("a"))
    return linked <= MAX_LINKED_SHARE * len(" ".join(_text_in(element).split()))


def _settle_text(parent: Element) -> None:
    """Puts each paragraph on one line, and marks what Markdown would take for an HTML tag."""
    if parent.text:
        parent.text = _as_markdown(parent.text)
    for child in parent:
        if child.tag not in _CODE:
            _settle_text(child)
        if child.tail:
            child.tail = _as_markdown(child.tail)


def _as_markdown(text: str) -> str:
    return _TAG_START.sub(_TO_ESCAPE, _SPACES.sub(" ", text))


def _mark(number: int) -> str:
    high, low = divmod(number, 2**15)
    return chr(_PLANE + high) + chr(_PLANE + low)


def _text_in(element: Element) -> str:
    return etree.tostring(element, method="text", encoding=str, with_tail=False)


def _html_of(element: Element) -> str:
    return etree.tostring(element, method="html", encoding=str, with_tail=False)
