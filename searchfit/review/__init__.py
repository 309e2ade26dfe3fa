"""The review page: searches side by side, what changed, and grades."""
