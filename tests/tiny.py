"""Real architectures at a size that runs in milliseconds, and a small corpus to feed them."""

import random

TOKENIZER = "sentence-transformers/all-MiniLM-L6-v2"

TOPICS = {
    "baking": "flour yeast oven dough butter sugar bread crust loaf pastry",
    "sailing": "mast rudder harbour anchor tide keel sail deck compass voyage",
    "astronomy": "orbit comet planet telescope galaxy eclipse lunar solar nebula gravity",
    "gardening": "soil seed compost root blossom shrub weed harvest orchard spade",
    "music": "violin chord melody rhythm piano choir tempo drum opera flute",
    "medicine": "fever vaccine surgeon kidney dose symptom clinic pulse wound therapy",
}


def documents(count=48, seed=0):
    """Documents with an id, a title and four sentences, each on one of a few topics."""
    rng = random.Random(seed)
    topics = list(TOPICS)
    made = []
    for number in range(count):
        topic = topics[number % len(topics)]
        words = TOPICS[topic].split()
        sentences = [
            "The {} and the {} change how a {} meets the {}.".format(*rng.sample(words, 4)) for _ in range(4)
        ]
        title = f"{topic} notes on {' and '.join(rng.sample(words, 2))}"
        made.append({"id": f"d{number}", "title": title, "text": " ".join(sentences)})
    return made


def save_encoder(folder, *, pooling="mean", normalize=True, max_length=128):
    """Save a one-layer BERT with random weights as a sentence-transformers model, and return its path."""
    import torch
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules
    from transformers import AutoTokenizer, BertConfig, BertModel

    torch.manual_seed(0)
    config = BertConfig(hidden_size=32, num_hidden_layers=1, num_attention_heads=2, intermediate_size=64)
    BertModel(config).save_pretrained(folder)
    AutoTokenizer.from_pretrained(TOKENIZER).save_pretrained(folder)
    layers = [modules.Transformer(str(folder), max_seq_length=max_length), modules.Pooling(32, pooling)]
    model = SentenceTransformer(
        modules=[*layers, modules.Normalize()] if normalize else layers,
        similarity_fn_name="cosine" if normalize else "dot",
        device="cpu",
    )
    model.save(str(folder), create_model_card=False)
    return folder


def save_reranker(folder):
    """Save a one-layer cross-encoder with random weights, and return its path."""
    import torch
    from transformers import AutoTokenizer, BertConfig, BertForSequenceClassification

    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    BertForSequenceClassification(BertConfig(**sizes, num_labels=1, initializer_range=0.5)).save_pretrained(
        folder
    )
    AutoTokenizer.from_pretrained(TOKENIZER).save_pretrained(folder)
    return folder


def pairs(count=48, seed=0):
    """Those documents, with the title and two sentences of each as its queries."""
    import pandas as pd

    from searchfit_core.corpus.corpus import read_corpus
    from searchfit_core.pairs import QUERY_COLUMNS, Pairs

    made = documents(count, seed)
    queries = [
        (query, document["id"], kind, 0.01, float("nan"), "")
        for document in made
        for query, kind in [
            (document["title"], "title"),
            *((s, "sentence") for s in document["text"].split(". ")[:2]),
        ]
    ]
    return Pairs(
        read_corpus(made).passages, pd.DataFrame(queries, columns=QUERY_COLUMNS), {"toxic_cutoff": 0.5}
    )
