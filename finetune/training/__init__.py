"""Training a search model on a corpus and its queries."""
