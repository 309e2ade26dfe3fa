"""Synthetic query generation: generators, filters and the generate stage."""
