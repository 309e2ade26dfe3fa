"""Reading a corpus, and splitting its documents into passages."""
