"""Training: the encoder, the head, the recipe for search, labelled tables and the scikit-learn tuners."""
