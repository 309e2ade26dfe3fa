"""Search systems, and running them on a corpus in this process."""
