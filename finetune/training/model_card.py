"""The model card. It quotes none of the user's texts, so the model can be shared without them."""

from pathlib import Path

from finetune.encoder.settings import EncoderSettings
from finetune.labels.data import KIND_NAMES
from finetune.training.record import LabelTraining, Training

CARD = """\
---
library_name: sentence-transformers
pipeline_tag: sentence-similarity
tags: [sentence-transformers, searchfit]
---

# {base}, tuned for one corpus

searchfit tuned this model on {examples:,} {summary}.

```python
from sentence_transformers import SentenceTransformer

model = SentenceTransformer("path/to/this/folder")
scores = model.similarity(model.encode_query(["a query"]), model.encode_document(["a passage"]))
```

`report.html` in the run folder says whether it is better than its base. It is meant for that corpus and
for new documents like it, and may be worse than the base elsewhere. The base model's licence applies.
"""
LEXICAL = "\nIts lexical component holds statistics of the corpus's words.\n"
VALIDATION = """
## Validation

These {rows:,} rows chose the epoch, so they flatter it. `searchfit evaluate` reports on others.

| Metric | Before | After |
|---|---|---|
{metrics}

## Settings

| Setting | Value |
|---|---|
{settings}
"""


def write_card(folder: Path, done: Training | LabelTraining, passages: int, used: EncoderSettings) -> None:
    if isinstance(done, Training):
        summary = f"queries for a corpus of {passages:,} passages. Loss: {done.loss}"
        details = LEXICAL * done.lexical
    else:
        summary = f"{KIND_NAMES[done.kind]} with the {done.loss} loss, and kept epoch {done.best_epoch}"
        before, after = done.metrics[0], done.metrics[done.best_epoch]
        details = VALIDATION.format(
            rows=done.rows["validation"],
            metrics="\n".join(f"| {name} | {before[name]:.3f} | {after[name]:.3f} |" for name in before),
            settings="\n".join(f"| {name} | {value} |" for name, value in used if value is not None),
        )
    base = Path(done.base).name if Path(done.base).is_absolute() else done.base
    card = CARD.format(base=base, examples=done.examples, summary=summary)
    (folder / "README.md").write_text(card + details, encoding="utf-8")
