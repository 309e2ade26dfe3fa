"""The model card. It names no query or passage, so the model can be shared without the corpus."""

from pathlib import Path

from finetune.training.record import Training

CARD = """\
---
library_name: sentence-transformers
pipeline_tag: sentence-similarity
tags: [sentence-transformers, searchfit]
---

# {base}, tuned for one corpus

searchfit tuned this model on {examples:,} queries for a corpus of {passages:,} passages. Loss: {loss}.

```python
from sentence_transformers import SentenceTransformer

model = SentenceTransformer("path/to/this/folder")
scores = model.similarity(model.encode_query(["a query"]), model.encode_document(["a passage"]))
```

`report.html` in the run folder says whether it is better than its base. It is meant for that corpus and
for new documents like it, and may be worse than the base elsewhere. The base model's licence applies.
"""
LEXICAL = "\nIts lexical component holds statistics of the corpus's words.\n"


def write_card(folder: Path, training: Training, passages: int) -> None:
    base = Path(training.base).name if Path(training.base).is_absolute() else training.base
    card = CARD.format(base=base, examples=training.examples, passages=passages, loss=training.loss)
    (folder / "README.md").write_text(card + LEXICAL * training.lexical, encoding="utf-8")
