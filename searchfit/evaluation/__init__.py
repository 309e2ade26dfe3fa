"""Scoring search systems on sets of queries, choosing one, and gating its deployment."""
