"""Environments, as batches of agents."""
