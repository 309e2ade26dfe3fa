"""How much of a documentation site the model reads, and how large ten hits of `passage_query` are.

    python benchmarks/passages.py PAGES URL [--base MODEL] [--run FOLDER]

PAGES is a folder of Markdown, such as _query-dsl and _vector-search of the repository
opensearch-project/documentation-website. The shares need only the tokenizer, and the cluster's own script,
which `_simulate` runs. With --run, a run is made in that folder, deployed as benchmark-passages, and searched
for some of the pages' headings; roll it back and clean up afterwards.
The exit status is 1 if under 99% is read or ten hits take 30 KB.
"""

import argparse
import json
import random
import sys
from statistics import median
from typing import Any

import searchfit
from deploy.cluster.calls import call
from deploy.cluster.connection import Client, connect
from deploy.cluster.settings import ConnectionSettings
from deploy.index.bulk import batches
from deploy.index.chunking import chunking_processors, is_bytewise
from deploy.index.plan import Reader, SearchPlan
from deploy.query.dsl import filled
from searchfit_core.corpus.corpus import read_corpus
from searchfit_core.corpus.documents import documents
from searchfit_core.corpus.splitter import Splitter, sections

LEAST_READ, MOST_BYTES = 0.99, 30_000
ALIAS, SEARCHES = "benchmark-passages", 50


def share_read(name: str, passages: list[str], splitter: Splitter) -> float:
    lengths = [len(one) for one in splitter.tokenizer.encode_batch_fast(passages)]
    share = sum(min(length, splitter.model_tokens) for length in lengths) / sum(lengths)
    longer = sum(length > splitter.model_tokens for length in lengths)
    print(f"| {name} | {len(lengths):,} | {median(lengths):.0f} | {longer} | {share:.2%} |")
    return share


def cut_by_the_cluster(client: Client, pages: list[dict[str, Any]], splitter: Splitter) -> list[str]:
    reader = Reader(splitter.model_tokens, is_bytewise(splitter.tokenizer))
    pipeline = {"processors": chunking_processors(SearchPlan(("text",), reader=reader))}
    passages = []
    for some in batches(pages, 20):
        docs = [{"_source": {"searchfit_title": one["title"], "searchfit_text": one["text"]}} for one in some]
        answer = call(client, "POST", "/_ingest/pipeline/_simulate", {"pipeline": pipeline, "docs": docs})
        passages += [text for one in answer["docs"] for text in one["doc"]["_source"]["searchfit_passages"]]
    return passages


def largest_answer(client: Client, pages: list[dict[str, Any]], arguments: argparse.Namespace) -> int:
    base = {"base": arguments.base} if arguments.base else {}
    searchfit.generate(arguments.pages, arguments.run, generator="text", toxicity_filter=False, **base)
    searchfit.train(arguments.run, arguments.run, **base)
    deployed = searchfit.deploy(arguments.run, client=client, index=ALIAS, force=True)
    headings = {part.headings[-1] for one in pages for part in sections(one["text"]) if part.headings}
    texts = random.Random(0).sample(sorted(headings), min(SEARCHES, len(headings)))
    print("\n| Ten hits of | Median bytes | Most |\n|---|---|---|")
    for name, body in (("query", deployed.query), ("passage_query", deployed.passage_query)):
        answers = (call(client, "POST", f"/{ALIAS}/_search", filled(body, text)) for text in texts)
        sizes = [len(json.dumps(one, ensure_ascii=False).encode()) for one in answers]
        print(f"| `{name}` | {median(sizes):,.0f} | {max(sizes):,} |")
    return max(sizes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pages")
    parser.add_argument("url")
    parser.add_argument("--base")
    parser.add_argument("--run")
    arguments = parser.parse_args()
    client = connect(ConnectionSettings(url=arguments.url))
    corpus = searchfit.inspect(arguments.pages, base=arguments.base)
    pages, splitter = list(documents(corpus.passages)), corpus.splitter
    print(f"{len(pages)} pages. {splitter.model} reads {splitter.model_tokens} tokens.\n")
    print("| Cut | Passages | Median tokens | Too long | Tokens read |\n|---|---|---|---|---|")
    share_read("Windows of 384 words", read_corpus(arguments.pages).passages["text"].tolist(), splitter)
    least = min(
        share_read("In the run", corpus.passages["text"].tolist(), splitter),
        share_read("In the cluster", cut_by_the_cluster(client, pages, splitter), splitter),
    )
    largest = largest_answer(client, pages, arguments) if arguments.run else 0
    sys.exit(least < LEAST_READ or largest >= MOST_BYTES)


if __name__ == "__main__":
    main()
