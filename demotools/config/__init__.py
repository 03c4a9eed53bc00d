"""ML-Agents' trainer YAML."""
