"""Recording, and what acts for it."""
