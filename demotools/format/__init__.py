"""The .demo file format."""
