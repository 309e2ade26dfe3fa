"""The deploy stage, its record, and undoing it."""
