"""Stepping environments: to train, record, evaluate and play. Only a policy file needs torch."""
