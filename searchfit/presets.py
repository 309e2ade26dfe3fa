"""What each preset changes from the declared defaults, which are those of `quick`."""

from typing import Any

from finetune.encoder.settings import EncoderSettings
from finetune.training.settings import DEEPER_BASE, RecipeSettings
from searchfit_core.settings import Settings
from sqg.generators.settings import GenerateSettings

PRESETS: dict[str, dict[type[Settings], dict[str, Any]]] = {
    "quick": {},
    "thorough": {
        GenerateSettings: {"most_text_queries": 8000},
        RecipeSettings: {
            "long_base": DEEPER_BASE,
            "tune_encoder": True,
            "distil_encoder": True,
        },
        EncoderSettings: {"learning_rate": 1e-4, "layer_share": 0.33, "max_length": 192},
    },
    "classic": {
        GenerateSettings: {
            "generator": "opensearch-gpt2-xl",
            "generator_passages": None,
            "queries_per_passage": 10,
            "text_queries": (),
            "generator_tokens": 512,
            "query_tokens": 25,
            "sampling_top_k": 50,
            "sampling_top_p": 0.95,
            "repetition_penalty": 1.2,
            "no_repeat_ngram": 3,
            "drop_generic": False,
            "toxicity_model": "unbiased",
            "toxicity_labels": "sum",
            "toxic_cutoff": 0.01,
        },
        RecipeSettings: {
            "base": "sentence-transformers/msmarco-distilbert-base-tas-b",
            "tune_encoder": True,
            "encoder_passages": None,
            "head": False,
        },
        EncoderSettings: {
            "epochs": 10,
            "learning_rate": 2e-5,
            "batch_size": 32,
            "group_size": 1,
            "percentile": 95,
            "dropout": 0.1,
            "warmup": 10_000,
            "scale": 768**-0.5,
        },
    },
}
