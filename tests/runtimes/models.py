"""Small random models of each architecture and shape that the export supports, with real tokenizers."""

import torch
from scipy import sparse
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from sentence_transformers.sentence_transformer.modules.tokenizer import WhitespaceTokenizer
from transformers import AutoConfig, AutoModel, AutoTokenizer

from finetune.head.model import Head, head_layers, round_rows
from finetune.training.settings import DEEPER_BASE, ENGLISH_BASE, MULTILINGUAL_BASE
from tests import tiny

WIDTH = 16
TOKENIZERS = {
    "bert": tiny.TOKENIZER,
    "distilbert": "sentence-transformers/msmarco-distilbert-base-tas-b",
    "roberta": "FacebookAI/roberta-base",
    "mpnet": "sentence-transformers/all-mpnet-base-v2",
    "modernbert": DEEPER_BASE,
    "granite": ENGLISH_BASE,
    "granite-multilingual": MULTILINGUAL_BASE,
}
MODEL_TYPES = {"granite": "roberta", "granite-multilingual": "xlm-roberta"}


def encoder(folder, architecture="bert", *, positions=514, max_length=64, layers=1, **options):
    """A Transformer module. Its weights are large enough that each text has a clearly different vector."""
    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(TOKENIZERS[architecture])
    config = AutoConfig.for_model(
        MODEL_TYPES.get(architecture, architecture),
        vocab_size=len(tokenizer),
        hidden_size=WIDTH,
        num_hidden_layers=layers,
        num_attention_heads=2,
        max_position_embeddings=positions,
        initializer_range=0.3,
        **{"pad_token_id": tokenizer.pad_token_id} if architecture == "modernbert" else {},
        **{"hidden_dim" if architecture == "distilbert" else "intermediate_size": 2 * WIDTH},
    )
    AutoModel.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return modules.Transformer(str(folder), max_seq_length=max_length, **options)


def lexical_head(vocabulary_size):
    """A semantic vector and a weighted bag of token vectors, mixed by one matrix."""
    words = [str(number) for number in range(vocabulary_size)]
    linear = {"activation_function": None}
    return [
        modules.Pooling(WIDTH, "mean"),
        modules.Normalize(),
        modules.Dense(WIDTH, WIDTH, module_output_name="semantic", **linear),
        modules.WordEmbeddings(WhitespaceTokenizer(["unused"]), torch.randn(vocabulary_size, WIDTH)),
        modules.WordWeights(words, {word: 0.5 + int(word) % 5 for word in words}),
        modules.Normalize(module_input_name="semantic", module_output_name="cls_token_embeddings"),
        modules.Pooling(WIDTH, ("cls", "mean_sqrt_len_tokens", "max")),
        modules.Dense(3 * WIDTH, WIDTH, bias=False, **linear),
        modules.Normalize(),
    ]


def tuned_head(vocabulary_size, rounded=False):
    """The layers that training appends, after the default base's CLS pooling. A large table is `rounded`."""
    linear, table = torch.randn(WIDTH, WIDTH), torch.randn(vocabulary_size, WIDTH)
    head = Head(linear, round_rows(table) if rounded else table, 8.0, 0.3)
    terms = sparse.eye_array(vocabulary_size, dtype="float32", format="csr")
    return [modules.Pooling(WIDTH, "cls"), modules.Normalize(), *head_layers(head, terms)]


HEADS = {
    "mean": lambda _: [modules.Pooling(WIDTH, "mean")],
    "mean-normalized": lambda _: [modules.Pooling(WIDTH, "mean"), modules.Normalize()],
    "cls": lambda _: [modules.Pooling(WIDTH, "cls")],
    "cls-dense-normalized": lambda _: [
        modules.Pooling(WIDTH, "cls"),
        modules.Dense(WIDTH, 8),
        modules.Normalize(),
    ],
    "mean-dense": lambda _: [modules.Pooling(WIDTH, "mean"), modules.Dense(WIDTH, 24)],
    "prefix-unpooled": lambda _: [modules.Pooling(WIDTH, "mean", include_prompt=False)],
    "lexical": lexical_head,
    "tuned": tuned_head,
    "tuned-rounded": lambda size: tuned_head(size, rounded=True),
}


def save(folder, architecture="bert", head="mean", *, model_options=None, **encoder_options):
    """Save a sentence-transformers model and return its path as text."""
    first = encoder(folder, architecture, **encoder_options)
    layers = [first, *HEADS[head](len(first.tokenizer))]
    model = SentenceTransformer(modules=layers, device="cpu", **(model_options or {}))
    model.save(str(folder), create_model_card=False)
    return str(folder)
