"""Generative adversarial imitation, as a reward signal."""
