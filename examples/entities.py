"""Counts the named entities in an archive's pages, on every core or on a Dask cluster.

    python examples/entities.py crawl
    python examples/entities.py crawl --model dslim/bert-base-NER

With no model, a name is a run of capitalised words. A model is a Hugging Face name or a folder,
and needs `pip install transformers torch`.
"""

import argparse
import re
from collections import Counter
from functools import cache, partial

import swarm.archive
from swarm.errors import SwarmError

WORD_OR_STOP = re.compile(r"\w+(?:['-]\w+)*|[^\w ]")


def capitalised(text):
    """Yields runs of capitalised words. A sentence's first word counts only in a longer run."""
    run = []
    opens_sentence = True
    for token in [*WORD_OR_STOP.findall(text), "\n"]:
        if token[0].isupper() and len(token) > 1:
            run.append(token)
            continue
        if opens_sentence and run and run[0] in ("The", "An", "In", "On", "If", "This"):
            run = run[1:]
            opens_sentence = False
        if len(run) >= (2 if opens_sentence else 1):
            yield "NAME", " ".join(run)
        run = []
        opens_sentence = token in ".!?:\n"


@cache  # Each worker loads the model once.
def load(model):
    from transformers import pipeline

    try:
        return pipeline("token-classification", model, aggregation_strategy="first", stride=32)
    except (OSError, ValueError) as error:  # No page is to blame, so this ends the job.
        raise SwarmError(f"{model} cannot be loaded: {str(error).splitlines()[0]}") from None


def recognised(text, model):
    for entity in load(model)(text):
        yield entity["entity_group"], " ".join(text[entity["start"] : entity["end"]].split())


def entities(page, model):
    if not (page.is_page and page.plain_text):
        return None
    return Counter(recognised(page.plain_text, model) if model else capitalised(page.plain_text))


def main():
    parser = argparse.ArgumentParser(description=(__doc__ or "").partition("\n")[0])
    parser.add_argument("paths", nargs="*", default=["crawl"])
    parser.add_argument("--model")
    parser.add_argument("--scheduler")
    parser.add_argument("--top", type=int, default=20)
    args = parser.parse_args()

    job = partial(entities, model=args.model)
    total = Counter()
    # A worker's first page also waits for the model to download.
    for counts in swarm.archive.map(job, args.paths, scheduler=args.scheduler, timeout=1800):
        total.update(counts)
    for (kind, name), count in total.most_common(args.top):
        print(count, kind, "".join(filter(str.isprintable, name)), sep="\t")


if __name__ == "__main__":
    try:
        main()
    except SwarmError as error:
        raise SystemExit(error) from None
