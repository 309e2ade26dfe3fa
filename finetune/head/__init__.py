"""The head: a projection of the encoder's vector and of the text's terms, fitted to one corpus."""
