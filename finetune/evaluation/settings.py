"""What a tuned model is judged by."""

from pathlib import Path
from typing import Any

from pydantic import Field

from searchfit_core.settings import Settings


class EvaluateSettings(Settings):
    """The evidence behind a verdict."""

    queries: Any = None
    """Real queries: a BEIR queries.jsonl or folder, a TREC topics file, or a table."""
    qrels: Any = None
    """Which documents answer the real queries: BEIR or TREC judgments, or a table of query and document."""
    judge: str = Field("cross-encoder/ms-marco-MiniLM-L6-v2", min_length=1)
    """The cross-encoder that grades results when there are no real queries."""
    judge_queries: int = Field(200, ge=10)
    """Most held-out queries whose results the judge grades."""
    table: Path | None = None
    """For a model trained on labels: a labelled table to judge it on, in place of its held-out rows."""
