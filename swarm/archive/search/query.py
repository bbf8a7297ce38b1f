"""Reads a query as people type one into a search engine.

A query has words, "phrases", `prefix*`, `title:`, `OR`, `AND`, `NOT` or `-`, and brackets.

The index is tantivy's, but its parser is not used: there `a b OR c` needs neither b nor c, and an
apostrophe or a colon is an error. Here all that is not an operator is read as words.
"""

import re
from collections import deque
from collections.abc import Callable

from swarm.archive.extras import needs
from swarm.errors import UsageError

with needs("search"):
    from tantivy import Occur, Query, Schema, Searcher

# These are more than anyone types, and they bound the parser's work and its recursion.
MAX_QUERY_CHARS = 2000
MAX_QUERY_DEPTH = 20
# Each word that `start*` stands for is a search of its own.
MAX_COMPLETIONS = 1000

_TITLE = "title:"
_TOKEN = re.compile(rf'[()]|-(?=[\w("“])|{_TITLE}|["“][^"”]*["”]?|[^\s()"“]+')


def parse(
    text: str, schema: Schema, searcher: Searcher, words: Callable[[str], list[str]]
) -> Query:
    """Builds the query for `text`. `words` must split text into words as the index does."""
    if len(text) > MAX_QUERY_CHARS:
        raise UsageError(f"A query has at most {MAX_QUERY_CHARS:,} characters.")
    tokens = _TOKEN.findall(text.encode("utf-8", "replace").decode())
    query = _Parser(deque(tokens), schema, searcher, words).all_of("text", 0)
    if query is None:
        raise UsageError(f"{text!r} holds no word to search for.")
    return query


class _Parser:
    """A recursive descent parser of queries. Each method returns None for a part with no word."""

    def __init__(
        self,
        tokens: deque[str],
        schema: Schema,
        searcher: Searcher,
        words: Callable[[str], list[str]],
    ) -> None:
        self._tokens = tokens
        self._schema = schema
        self._searcher = searcher
        self._words = words

    def all_of(self, field: str, depth: int) -> Query | None:
        """Parses up to the closing bracket. All parts must match, and OR joins its neighbours."""
        choices: list[list[Query]] = []
        joined = False
        while self._tokens:
            token = self._tokens.popleft()
            if token == ")" and depth:
                break
            if token in ("OR", "AND"):
                joined = token == "OR" and bool(choices)
            elif (part := self._part(token, field, depth)) is not None:
                if joined:
                    choices[-1].append(part)
                else:
                    choices.append([part])
                joined = False
        required = [_joined(Occur.Should, choice) for choice in choices]
        return _joined(Occur.Must, required) if required else None

    def _part(self, token: str, field: str, depth: int) -> Query | None:
        """Parses a bracketed group, a negated or `title:` part, or else a word or phrase."""
        if depth > MAX_QUERY_DEPTH:
            raise UsageError(f"A query has at most {MAX_QUERY_DEPTH} levels of brackets.")
        if token == "(":
            return self.all_of(field, depth + 1)
        if token not in ("-", "NOT", _TITLE) or not self._tokens or self._tokens[0] == ")":
            return self._phrase(token, field)
        part = self._part(self._tokens.popleft(), "title" if token == _TITLE else field, depth + 1)
        if token == _TITLE or part is None:
            return part
        # In tantivy, a negation alone matches nothing, so it is subtracted from all documents.
        every = Query.const_score_query(Query.all_query(), 0)
        return Query.boolean_query([(Occur.Must, every), (Occur.MustNot, part)])

    def _phrase(self, token: str, field: str) -> Query | None:
        """Parses a word, a prefix or a phrase. A token such as `os.path` is a phrase too."""
        words = self._words(token)
        if words and token.endswith("*"):
            if len(words) > 1:
                raise UsageError(f"A * can end only a single word, and {token!r} is several.")
            found = self._searcher.terms_with_prefix(field, words[0], limit=MAX_COMPLETIONS + 1)
            if len(found) > MAX_COMPLETIONS:
                raise UsageError(f"Over {MAX_COMPLETIONS:,} words fit {token!r}: add letters.")
            words = [word for word, _ in found] or words
        elif len(words) > 1:
            return Query.phrase_query(self._schema, field, list(words))
        terms = [Query.term_query(self._schema, field, word) for word in words]
        return _joined(Occur.Should, terms) if terms else None


def _joined(occur: Occur, parts: list[Query]) -> Query:
    return Query.boolean_query([(occur, part) for part in parts]) if len(parts) > 1 else parts[0]
