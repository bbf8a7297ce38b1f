"""Names the language of a text, by langid's naive Bayes model of byte n-grams."""

from swarm.archive.extras import needs

with needs("corpus"):
    import py3langid

# The answer seldom changes after a few sentences, and the time grows with the text.
MAX_SAMPLE_CHARS = 3000
# A word or two fits many languages, and the answer would be a guess.
MIN_LETTERS = 20
_SAMPLE_PARTS = 3


def language_of(text: str) -> str | None:
    """An ISO 639 code such as "en", or None if the text is too short to tell."""
    if len(text) > MAX_SAMPLE_CHARS:
        step = len(text) // _SAMPLE_PARTS + 1
        size = MAX_SAMPLE_CHARS // _SAMPLE_PARTS
        text = " ".join(text[start : start + size] for start in range(0, len(text), step))
    # One character of Chinese or Japanese takes three bytes, and says as much as three letters.
    if len("".join(filter(str.isalpha, text)).encode()) < MIN_LETTERS:
        return None
    code: str = py3langid.classify(text)[0]
    return code
