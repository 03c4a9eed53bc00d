"""Built-in tasks, each with a scripted expert."""
