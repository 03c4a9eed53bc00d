"""Runs copies of one worker object: here, in processes, or as Ray actors."""
