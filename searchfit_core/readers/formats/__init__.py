"""A reader for each file format. Each takes a `File` and yields its records."""
