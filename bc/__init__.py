"""Behavioral cloning, offline and inside PPO and SAC."""
