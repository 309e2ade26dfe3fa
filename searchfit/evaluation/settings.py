"""What a tuned model is judged by."""

from pathlib import Path
from typing import Any

from pydantic import Field

from searchfit_core.settings import Settings

ENGLISH_JUDGE = "cross-encoder/ms-marco-MiniLM-L6-v2"


class RealQuerySettings(Settings):
    """Users' own queries. Judged ones are never trained on, and half of any others are."""

    queries: Any = None
    """Real queries, with or without --qrels: one a line, a table, a BEIR folder or TREC topics."""
    qrels: Any = None
    """Which documents answer the real queries: BEIR or TREC judgments, or a table of query and document."""


class EvaluateSettings(RealQuerySettings):
    """The evidence behind a verdict."""

    judge: str | None = Field(None, min_length=1)
    """The cross-encoder that grades results without --qrels. By default, one for the corpus's language."""
    judge_queries: int = Field(200, ge=10)
    """Most real queries, and most synthetic ones, whose results the judge grades."""
    table: Path | None = None
    """For a model trained on labels: a labelled table to judge it on, in place of its held-out rows."""
