"""Keeping pairs on disk: our own archive, and opensearch-py-ml's."""
