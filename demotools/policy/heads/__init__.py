"""Networks that turn features into actions."""
