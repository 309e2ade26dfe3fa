"""The reason for the product: tuning a real model on a corpus alone must improve search over that corpus.

The corpus is an invented catalogue, from model-written word lists. A query gives a maker's name, which
means nothing to the base model, and describes the product in words that no document has. So neither keywords
nor the base are enough, and the tuned model must learn the names without losing the meanings.
"""

import random

from sentence_transformers import SentenceTransformer, util
from sentence_transformers.sentence_transformer.modules import WordEmbeddings

import searchfit
from searchfit.evaluation.metrics import per_query
from tests import tiny

BASE = "sentence-transformers/all-MiniLM-L6-v2"
LEAST_GAIN = 0.05

PRODUCTS = {
    "kettle": "boil water for tea",
    "umbrella": "stay dry in the rain",
    "bicycle": "ride with pedals",
    "mattress": "bed to sleep on",
    "telescope": "look at stars",
    "guitar": "musical instrument with strings",
    "refrigerator": "keep food cold",
    "tent": "camping shelter",
    "lamp": "light for reading",
    "headphones": "listen to music",
    "camera": "take photos",
    "suitcase": "travel luggage",
}
SYLLABLES = "bar cor del fen gal hol kel lin mar nor pol ren sul tor val wen".split()  # noqa: SIM905
REMARKS = [
    "It ships within three days from our warehouse.",
    "The warranty lasts two years and covers all parts.",
    "Customers praise its sturdy build and fair price.",
    "This edition replaces last season's model.",
    "Returns are free during the first month.",
    "Stock is limited, so order early.",
    "Spare parts are sold separately.",
    "It comes in grey, green or black.",
]


def catalogue(makers=60, products_each=5):
    """The documents, and a query for each."""
    rng = random.Random(0)
    names = rng.sample([a + b for a in SYLLABLES for b in SYLLABLES if a != b], makers)
    items = [(name, product) for name in names for product in rng.sample(list(PRODUCTS), products_each)]
    documents, judgments = [], []
    for number, (name, product) in enumerate(items):
        first, second = rng.sample(REMARKS, 2)
        text = f"This {product} is new in our range. {first} It is made by {name.title()}. {second}"
        documents.append({"id": f"p{number}", "text": text})
        judgments.append({"query": f"{PRODUCTS[product]} {name}", "doc_id": f"p{number}"})
    return documents, judgments


def test_tuning_improves_retrieval_for_queries_that_it_never_saw(tmp_path):
    documents, judgments = catalogue()
    generated = searchfit.generate(documents, tmp_path, generator="text", toxicity_filter=False, seed=0)
    searchfit.train(generated, tmp_path, base=BASE, seed=0)
    report = searchfit.evaluate(tmp_path, qrels=judgments)

    keywords, base, tuned = (report.systems[name]["ndcg@10"] for name in ("bm25", "base", "tuned"))
    assert tuned > max(keywords, base) + LEAST_GAIN
    assert (report.verdict, report.model_verdict, report.judged_by) == ("better", "better", "real")


def test_the_lexical_table_starts_with_related_words_together(tiny_encoder, tmp_path):
    """Training hides a table that starts out shuffled, since exact matches work with any vectors."""
    generated = searchfit.generate(tiny.documents(), tmp_path, generator="text", toxicity_filter=False)
    model = SentenceTransformer(searchfit.train(generated, tmp_path, base=tiny_encoder, head_steps=0).path)
    (table,) = (layer.emb_layer.weight for layer in model if isinstance(layer, WordEmbeddings))
    ids = model.tokenizer.get_vocab()
    words = [(topic, ids[w]) for topic, text in tiny.TOPICS.items() for w in text.split() if w in ids]
    vectors = table[[token for _, token in words]]
    nearest = util.cos_sim(vectors, vectors).fill_diagonal_(-1).argmax(1)
    alike = [topic == words[other][0] for (topic, _), other in zip(words, nearest, strict=True)]
    assert sum(alike) / len(alike) > 0.6  # A sixth by chance.


def test_a_default_run_with_no_labels_serves_a_better_search_than_the_untuned_hybrid(tmp_path):
    """The default base alone already scores 0.9 here and tuning adds nothing, so it must only do no harm."""
    documents, judgments = catalogue()
    searchfit.train(
        searchfit.generate(documents, tmp_path, generator="text", toxicity_filter=False), tmp_path
    )
    assert searchfit.evaluate(tmp_path).judged_by == "synthetic"

    def ndcg(system):
        asked = {row["query"]: {row["doc_id"]: 1} for row in judgments}
        hits = {text: searchfit.search(tmp_path, text, system=system) for text in list(asked)[::3]}
        run = {text: {hit.id: hit.score for hit in found} for text, found in hits.items()}
        return per_query(run, {text: asked[text] for text in run}).mean()

    served = ndcg(None)
    assert served > ndcg("base+bm25") + LEAST_GAIN
    assert served > ndcg("base") - 0.025
