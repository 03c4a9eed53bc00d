"""Carries a policy into an agent that has gained sensors, values or choices."""
