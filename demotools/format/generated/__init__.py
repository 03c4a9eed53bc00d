"""Compiled from protos/ by `make protos`."""
