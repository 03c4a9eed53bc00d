"""Networks and the policy."""
