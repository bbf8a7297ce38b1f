"""Ranked full-text search. The index is made on first use, and follows the files as they change."""

from collections.abc import Iterator
from contextlib import closing
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from swarm.archive.collection import Collection
from swarm.archive.document import MAX_TITLE_CHARS, Document, well_formed
from swarm.archive.extras import needs
from swarm.archive.search import pdf
from swarm.archive.search.query import parse
from swarm.archive.storage import cache
from swarm.archive.storage.layout import OPEN, locate
from swarm.errors import UsageError

with needs("search"):
    import tantivy

SNIPPET_CHARS = 200
# What the indexer holds before it writes.
HEAP_BYTES = 64 * 2**20
# Longer runs of letters are data, not words.
MAX_WORD_BYTES = 128

# Scripts that put no spaces between words are indexed by the character, and found as phrases.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = rf"[{_UNSPACED}]|[\p{{L}}\p{{N}}\p{{M}}--[{_UNSPACED}]]+"


class Hit(NamedTuple):
    """One result of a search."""

    url: str
    timestamp: str
    title: str
    score: float
    snippet: str  # Plain text.


class Searcher:
    """A full-text index of a collection, kept in the cache.

    The constructor indexes whichever of the collection's files are new or have changed.
    """

    def __init__(self, archive: Collection) -> None:
        places = sorted(str(locate(path).resolve()) for path in archive.paths)
        folder = cache.folder_for("search", places, version("tantivy"))
        self._words = (
            tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.regex(_WORD))
            .filter(tantivy.Filter.remove_long(MAX_WORD_BYTES))
            .filter(tantivy.Filter.lowercase())
            .filter(tantivy.Filter.ascii_fold())
            .build()
        )
        with cache.locked(folder):
            self._index = self._open(folder)
            self._update(archive)
            self._index.reload()
            self._searcher = self._index.searcher()

    def search(self, query: str, limit: int = 10) -> list[Hit]:
        """The best pages by BM25, each URL once. All the words must occur."""
        if limit < 1:
            raise UsageError(f"Ask for at least one result, not {limit}.")
        parsed = parse(query, self._index.schema, self._searcher, self._words.analyze)
        snippets = tantivy.SnippetGenerator.create(
            self._searcher, parsed, self._index.schema, "text"
        )
        snippets.set_max_num_chars(SNIPPET_CHARS)
        hits = []
        for score, page in islice(self._ranked(parsed, limit), limit):
            url, timestamp, title, text = (page[n][0] for n in ("url", "date", "title", "text"))
            snippet = snippets.snippet_from_doc(page).fragment() or text[:SNIPPET_CHARS]
            hits.append(Hit(url, timestamp, title, score, " ".join(snippet.split())))
        return hits

    def _ranked(self, query: tantivy.Query, batch: int) -> Iterator[tuple[float, tantivy.Document]]:
        """Yields each URL's best capture with its score, asking for ever larger batches of hits."""
        seen = set()
        offset = 0
        while offset < self._searcher.num_docs:
            batch = min(batch, self._searcher.num_docs)
            found = self._searcher.search(query, batch, count=False, offset=offset).hits
            for score, address in found:
                page = self._searcher.doc(address)
                if page["url"] and page["url"][0] not in seen:
                    seen.add(page["url"][0])
                    yield score, page
            if len(found) < batch:
                return
            offset += batch
            batch *= 2

    def _open(self, folder: Path) -> tantivy.Index:
        fields = tantivy.SchemaBuilder()
        for name in ("title", "text"):
            fields.add_text_field(name, stored=True, tokenizer_name="words")
        # `of_file` is a page's source, and `whole_file` marks a source that has been read.
        for name in ("url", "date", "of_file", "whole_file"):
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
            with closing(archive.runner.map(_page, new)) as pages:
                for file, fields in pages:
                    writer.add_document(tantivy.Document(of_file=versions[file], **fields))
        writer.commit()
        writer.wait_merging_threads()


_ALL = tantivy.Query.all_query()  # As a filter, it leaves out what has been deleted.


def _page(document: Document) -> tuple[str, dict[str, str]] | None:
    """The name of a page's file and the fields to index, or None if it has no text."""
    if not document.is_page:
        return None
    if next(document.chunks(), b"").startswith(pdf.MAGIC):
        title, text = map(well_formed, pdf.title_and_text(document.content))
    else:
        title, text = document.title, document.plain_text
    if not text.strip():
        return None
    return str(document.record.path).removesuffix(OPEN), {
        "url": document.url,
        "date": document.timestamp,
        "title": title[:MAX_TITLE_CHARS],
        "text": text,
    }
