"""Playing without learning: `record` and `evaluate`. Only a checkpoint needs torch."""
