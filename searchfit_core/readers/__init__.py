"""One reader for every kind of table and file: corpora, pairs, queries and judgments."""
