"""`inspect --html`: one page that shows a recording, and works offline."""
