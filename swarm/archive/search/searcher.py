"""Ranked full-text search. The index is made on first use, and follows the files as they change."""

from collections.abc import Iterator
from contextlib import closing
from importlib import metadata
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from swarm.archive.catalog import CaptureListing, matches
from swarm.archive.collection import Collection
from swarm.archive.document import Document
from swarm.archive.extras import needs
from swarm.archive.page.fetched import well_formed
from swarm.archive.page.page import MAX_TITLE_CHARS
from swarm.archive.search import pdf
from swarm.archive.search.folding import fold, original_offset
from swarm.archive.search.query import parse
from swarm.archive.selection import NOW, version
from swarm.archive.storage import cache
from swarm.archive.storage.layout import OPEN, locate
from swarm.archive.warc.record import DOM_URI, WarcRecord, route_in
from swarm.errors import UsageError

with needs("search"):
    import tantivy

SNIPPET_CHARS = 200
# What the indexer holds before it writes.
HEAP_BYTES = 64 * 2**20
# Longer runs of letters are data, not words. A folded Hangul syllable takes up to 9 bytes.
MAX_WORD_BYTES = 192

# Scripts that put no spaces between words are indexed by the character, and found as phrases.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
# Folding has parted a kana from its voicing mark, and the two are one character.
_WORD = rf"[{_UNSPACED}][\x{{3099}}\x{{309A}}]?|[\p{{L}}\p{{N}}\p{{M}}--[{_UNSPACED}]]+"


class Hit(NamedTuple):
    """One result of a search."""

    url: str
    timestamp: str
    title: str
    score: float
    snippet: str  # Plain text.


class Searcher:
    """A full-text index of a collection, kept in the cache.

    The constructor indexes whichever of the collection's files are new or have changed. It
    finds each URL as it stood at the collection's `as_of`, which is by default now.
    """

    def __init__(self, archive: Collection) -> None:
        self._archive = archive if archive.as_of else archive.select(as_of=NOW)
        places = sorted(str(locate(path).resolve()) for path in archive.paths)
        folder = cache.folder_for("search", places, metadata.version("tantivy"))
        self._words = (
            tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.regex(_WORD))
            .filter(tantivy.Filter.remove_long(MAX_WORD_BYTES))
            .filter(tantivy.Filter.ascii_fold())
            .build()
        )
        with cache.locked(folder):
            self._index = self._open(folder)
            self._update(archive.unselected())
            self._index.reload()
            self._searcher = self._index.searcher()

    def search(self, query: str, limit: int = 10) -> list[Hit]:
        """The best pages by BM25, each URL once. All the words must occur."""
        if limit < 1:
            raise UsageError(f"Ask for at least one result, not {limit}.")
        parsed = parse(query, self._index.schema, self._searcher, self._words_in)
        snippets = tantivy.SnippetGenerator.create(
            self._searcher, parsed, self._index.schema, "text"
        )
        snippets.set_max_num_chars(SNIPPET_CHARS)
        hits = []
        for score, timestamp, page in islice(self._ranked(parsed, limit), limit):
            title, text = (bytes(page[name][0]).decode() for name in ("shown_title", "shown_text"))
            hits.append(Hit(page["url"][0], timestamp, title, score, _snippet(snippets, text)))
        return hits

    def _words_in(self, text: str) -> list[str]:
        return self._words.analyze(fold(text))

    def _date_of(self, page: tantivy.Document) -> str | None:
        """When the selected capture with this text was made. None if no selected one has it."""
        url, selection = page["url"][0], self._archive.selection
        if not matches(selection.url, url):
            return None
        if selection.until is None:
            return str(page["date"][0])
        catalog = self._archive.quiet_catalog()
        uri = DOM_URI + url if page["body"][0].startswith(_ROUTE) else url
        chosen = version(catalog, catalog.history(uri), uri, selection.until, lambda fault: None)
        if chosen is None or chosen.original is None:
            return None
        shown = catalog.rendering_of(uri, chosen.capture.timestamp) or chosen.original
        return chosen.capture.timestamp if _body_id(shown) == page["body"][0] else None

    def _ranked(
        self, query: tantivy.Query, batch: int
    ) -> Iterator[tuple[float, str, tantivy.Document]]:
        """Yields each URL's best capture with its score and date, in ever larger batches."""
        seen = set()
        offset = 0
        while offset < self._searcher.num_docs:
            batch = min(batch, self._searcher.num_docs)
            found = self._searcher.search(query, batch, count=False, offset=offset).hits
            for score, address in found:
                page = self._searcher.doc(address)
                if page["url"] and page["url"][0] not in seen and (date := self._date_of(page)):
                    seen.add(page["url"][0])
                    yield score, date, page
            if len(found) < batch:
                return
            offset += batch
            batch *= 2

    def _open(self, folder: Path) -> tantivy.Index:
        fields = tantivy.SchemaBuilder()
        for name in ("title", "text"):  # These hold folded text, and the next two what is shown.
            fields.add_text_field(name, tokenizer_name="words")
        for name in ("shown_title", "shown_text"):
            fields.add_bytes_field(name, stored=True, indexed=False)
        # `of_file` is a page's source, and `whole_file` marks a source that has been read.
        for name in ("url", "date", "body", "of_file", "whole_file"):
            fields.add_text_field(name, stored=True, tokenizer_name="raw", index_option="basic")
        index = tantivy.Index(fields.build(), str(folder))
        index.register_tokenizer("words", self._words)
        index.config_reader("manual")
        return index

    def _update(self, archive: Collection) -> None:
        searcher = self._index.searcher()
        indexed = {term for term, _ in searcher.terms_with_prefix("whole_file", "", _ALL)}
        gone = indexed - {source.version for source in archive.sources}
        new = [source for source in archive.sources if source.version not in indexed]
        if not (gone or new):
            return
        # One thread, so that equal scores keep the order of the archive.
        writer = self._index.writer(HEAP_BYTES, 1)
        for old in gone:
            writer.delete_documents_by_term("of_file", old)
        versions = {str(source.path).removesuffix(OPEN): source.version for source in new}
        for each in versions.values():
            writer.add_document(tantivy.Document(of_file=each, whole_file=each))
        if new:
            with closing(archive.map_over(_page, new, every_record=True)) as pages:
                for file, fields, title, text in pages:
                    page = tantivy.Document(of_file=versions[file], **fields)
                    page.add_text("title", fold(title))
                    page.add_text("text", fold(text))
                    page.add_bytes("shown_title", title.encode())
                    page.add_bytes("shown_text", text.encode())
                    writer.add_document(page)
        writer.commit()
        writer.wait_merging_threads()


_ROUTE = "route "
_ALL = tantivy.Query.all_query()  # As a filter, it leaves out what has been deleted.


def _page(document: Document) -> tuple[str, dict[str, str], str, str] | None:
    """The name of a page's file, its plain fields, its title and its text. None if it has none."""
    record = document.record
    # A page's DOM may be in a later file than the page, so each is indexed by itself.
    if record.url.startswith(DOM_URI):
        document = Document(record, rendering=record)
        document.url = record.url.removeprefix(DOM_URI)
    elif not record.is_capture:
        return None
    elif document.rendered:
        document = Document(record, document.original)
    # A revisit is found through its original, unless that is the capture of another URL.
    is_repeat = document.original is not document.record and document.original.url == document.url
    if is_repeat or not document.is_page:
        return None
    if next(document.chunks(), b"").startswith(pdf.MAGIC):
        title, text = map(well_formed, pdf.title_and_text(document.content))
    else:
        title, text = document.title, document.plain_text
    if not text.strip():
        return None
    fields = {"url": document.url, "date": document.timestamp, "body": _body_id(document.original)}
    return str(document.record.path).removesuffix(OPEN), fields, title[:MAX_TITLE_CHARS], text


def _body_id(capture: CaptureListing | WarcRecord) -> str:
    """Tells a full capture from the others of its URL, even after its file is sealed or moved."""
    start = _ROUTE if route_in(capture.url) else ""
    return f"{start}{capture.timestamp[:14]} {capture.offset} {capture.skip}"


def _snippet(snippets: tantivy.SnippetGenerator, text: str) -> str:
    """The part of the original text that best matches the query."""
    folded = fold(text)
    fragment = snippets.snippet_from_doc(tantivy.Document(text=folded)).fragment()
    start = folded.find(fragment)
    end = start + (len(fragment) or SNIPPET_CHARS)
    return " ".join(text[original_offset(text, start) : original_offset(text, end)].split())
