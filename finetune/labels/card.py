"""The model card of a model trained on labels. It quotes none of the user's texts."""

from finetune.encoder.loop import History
from finetune.encoder.settings import EncoderSettings
from finetune.labels.data import KIND_NAMES
from finetune.labels.splitting import Split

CARD = """---
library_name: sentence-transformers
pipeline_tag: sentence-similarity
tags: [sentence-transformers, searchfit]
---

# A model tuned with searchfit

`{base}`, trained on {rows:,} {kind} with the {loss} loss. These are the weights after epoch {best}.

```python
from sentence_transformers import SentenceTransformer

model = SentenceTransformer("path/to/this/folder")
scores = model.similarity(model.encode_query(["one text"]), model.encode_document(["another"]))
```

## Validation

These {held_out:,} rows chose the epoch, so they flatter it. `searchfit evaluate` reports on others.

| Metric | Before | After |
|---|---|---|
{metrics}

## Settings

| Setting | Value |
|---|---|
{settings}
"""


def model_card(base: str, rows: Split, settings: EncoderSettings, history: History) -> str:
    before, after = history.metrics[0], history.metrics[history.best_epoch]
    return CARD.format(
        base=base,
        rows=len(rows.train.rows),
        kind=KIND_NAMES[rows.train.kind],
        loss=settings.loss,
        best=history.best_epoch,
        held_out=len(rows.validation.rows),
        metrics="\n".join(f"| {name} | {before[name]:.3f} | {after[name]:.3f} |" for name in before),
        settings="\n".join(f"| {name} | {value} |" for name, value in settings if value is not None),
    )
