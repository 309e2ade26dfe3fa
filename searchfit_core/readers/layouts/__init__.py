"""A reader for each well-known shape of nested record. Each gives flat records, or None for another shape."""
