"""The words of a PDF file. PDFium is C++ fed by strangers, so only a job's worker calls this."""

from contextlib import closing

from swarm.archive.extras import needs

with needs("search"):
    import pypdfium2

MAGIC = b"%PDF-"
# This is as much as is read of any other page.
MAX_TEXT_CHARS = 16 * 2**20


def title_and_text(content: bytes) -> tuple[str, str]:
    """Raises if the file is damaged or needs a password."""
    texts = []
    room = MAX_TEXT_CHARS
    with closing(pypdfium2.PdfDocument(content)) as document:
        for page in document:
            with closing(page):
                # PDFium marks where a word is hyphenated at the end of a line.
                texts.append(page.get_textpage().get_text_range().replace("\ufffe", "")[:room])
            room -= len(texts[-1])
            if not room:
                break
        return " ".join(document.get_metadata_value("Title").split()), "\n".join(texts)
