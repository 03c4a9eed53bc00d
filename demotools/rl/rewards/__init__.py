"""The built-in reward signals, and how a trainer holds all of its own."""
