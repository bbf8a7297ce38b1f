import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import swarm.archive
from swarm.archive.search import Searcher
from swarm.archive.search.folding import fold, original_offset
from tests.support.archives import response, write_archive

# What a user types, and what the page has.
WORDS = {
    "stadtbibliothek": "Stadt\u00adbibliothek",
    "résumé": "re\u0301sume\u0301",
    "istanbul": "İstanbul",
    "οδος": "Οδός",
    "ガイド": "ｶﾞｲﾄﾞ",
    "strasse": "Straße",
    "swarm": "Swarm™",
}


@pytest.fixture(scope="module")
def searcher(tmp_path_factory):
    folder = tmp_path_factory.mktemp("words")
    pages = [
        response(f"http://a.test/{n}", f"<meta charset=utf-8>{'ﬁller ' * 1000}{word}".encode())
        for n, word in enumerate(WORDS.values())
    ]
    write_archive(folder, pages)
    return Searcher(swarm.archive.open(folder, workers=1))


@pytest.mark.parametrize(("typed", "written"), WORDS.items())
def test_a_word_is_found_as_people_type_it_and_shown_as_written(searcher, typed, written):
    (hit,) = searcher.search(typed)
    assert written.removesuffix("™").removesuffix("\u0301") in hit.snippet


def test_a_voiced_kana_is_not_the_plain_one(searcher):
    assert searcher.search("カイト") == []


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.text(), st.text())
def test_a_folded_place_leads_back_to_the_original(before, after):
    offset = original_offset(before + after, len(fold(before)))
    assert fold((before + after)[:offset]) == fold(before)
