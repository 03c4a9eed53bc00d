"""Commands that write a changed copy of a recording."""
