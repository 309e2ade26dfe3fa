"""The application's search, and the model's part in the next one."""

from typing import Any

from pydantic import Field

from searchfit_core.settings import Settings


class QuerySettings(Settings):
    """The search to start from."""

    current_query: Any = None
    """The application's search body, with %SearchText% for the user's words, or a Workbench configuration."""


class WeightSettings(Settings):
    """How the deployed query mixes its two parts."""

    neural_weight: float | None = Field(None, ge=0, le=1)
    """The model's share of the score, from 0 to 1. By default, that of the recommended search."""
