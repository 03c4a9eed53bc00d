"""The loop that touches environments, logs and checkpoints."""
