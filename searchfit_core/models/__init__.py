"""Loading models, and choosing where they run."""
