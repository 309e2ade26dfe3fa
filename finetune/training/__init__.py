"""The train stage: from pairs or labels to a tuned model."""
