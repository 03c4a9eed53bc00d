"""Runs workers in-process, in subprocesses or as Ray actors."""
