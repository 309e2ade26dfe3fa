"""What training leaves beside a model: the record for later stages, and the model card."""

from dataclasses import dataclass, field
from pathlib import Path

CARD = """\
---
library_name: sentence-transformers
pipeline_tag: sentence-similarity
tags: [sentence-transformers, searchfit]
---

# {base}, tuned for one corpus

searchfit tuned this model on {data}.

```python
from sentence_transformers import SentenceTransformer

model = SentenceTransformer("path/to/this/folder")
scores = model.similarity(model.encode_query(["a query"]), model.encode_document(["a passage"]))
```

`report.html` in the run folder says whether it is better than its base. It is meant for that corpus and
for new documents like it, and may be worse than the base elsewhere. The base model's licence applies.
"""


@dataclass(frozen=True)
class Training:
    """How a retrieval model was made.

    Attributes:
        loss: The losses that trained it, in words.
        examples: How many queries there were to train on.
        held_out: The documents whose queries were kept from it.
        lexical: Whether the model has a lexical component.
        curves: The loss at each step, for each part that was trained.
        held_out_queries: The real queries that were kept from it, each with its relevant documents.
        used_log: Whether it learned from half of a query log.
        query_share: How much of a passage's vector comes from its generated queries. 0 if none are indexed.
        query_relevance: How relevant the words are that generated queries add, if there were any to measure.
        left_out_generated: Whether they were too poor to train on.
    """

    base: str
    loss: str
    examples: int
    held_out: list[str]
    toxic_cutoff: float | None
    lexical: bool
    curves: dict[str, list[float]]
    held_out_queries: dict[str, list[str]] = field(default_factory=dict)
    used_log: bool = False
    query_share: float = 0.0
    query_relevance: float | None = None
    left_out_generated: bool = False


def write_card(folder: Path, base: str, data: str, details: str) -> None:
    """Write the model card. It quotes none of the user's texts or paths, so the model can be shared."""
    card = CARD.format(base=Path(base).name if Path(base).is_absolute() else base, data=data)
    (folder / "README.md").write_text(card + details, encoding="utf-8")
