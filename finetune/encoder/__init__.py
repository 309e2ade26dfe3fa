"""Training the encoder's own weights, on the sentence-transformers trainer."""
