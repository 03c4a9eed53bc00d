"""A window in which a person plays. It needs pygame-ce."""
