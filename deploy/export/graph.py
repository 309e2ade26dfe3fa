"""The computation that both formats record."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from sentence_transformers import SentenceTransformer

from searchfit_core.errors import SearchfitError, first_line

TRACED_TEXT = "A short text to record the graph with."


class Pipeline(torch.nn.Module):
    """Every module of the model, from token ids to the final vector.

    The server can apply no Dense layer and only some kinds of pooling, so none of it is left to the server.
    """

    def __init__(self, model: SentenceTransformer) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        return self.model({"input_ids": input_ids, "attention_mask": attention_mask})["sentence_embedding"]


@contextmanager
def recording(model: SentenceTransformer) -> Iterator[tuple[Pipeline, dict[str, torch.Tensor]]]:
    """Yield the pipeline and example inputs to trace it with.

    The TorchScript tracer warns of every Python branch. Checking the result at other lengths settles those.
    """
    # libtorch 1.13.1 has no scaled_dot_product_attention.
    model[0].model.set_attn_implementation("eager")
    encoded = model.tokenizer(TRACED_TEXT, return_tensors="pt")
    try:
        with torch.no_grad(), warnings.catch_warnings(action="ignore"):
            yield Pipeline(model).eval(), {name: encoded[name] for name in ("input_ids", "attention_mask")}
    except RuntimeError as error:
        raise SearchfitError(
            f"Cannot trace this {model[0].config.model_type} model: {first_line(error.__cause__ or error)} "
            "Try the other --format, or a BERT, DistilBERT, RoBERTa or MPNet model."
        ) from error
