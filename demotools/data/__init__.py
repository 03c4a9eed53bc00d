"""What a set of demonstrations contains."""
