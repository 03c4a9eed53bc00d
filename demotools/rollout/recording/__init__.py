"""Writing episodes to .demo files as they are played."""
