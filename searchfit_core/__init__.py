"""What the stages share: errors, settings, files, models, readers, and the types that pass between them."""
