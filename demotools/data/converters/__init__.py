"""Recordings to and from other tools' formats. Each back end is imported on use."""
