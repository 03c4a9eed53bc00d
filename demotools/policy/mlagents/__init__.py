"""Policies that ML-Agents trained: its network, and the reading of its files."""
