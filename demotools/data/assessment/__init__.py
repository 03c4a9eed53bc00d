"""Whether recordings are good enough to learn from, and what to record next."""
